"""The parts of `TensorImputer`."""
