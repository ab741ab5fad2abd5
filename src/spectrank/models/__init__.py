"""What can predict a gap. Each model is one class, with the fields that are saved of it."""
