"""Learning models in time, and stacking them with the model that takes a row at a time."""
