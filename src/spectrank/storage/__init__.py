"""Writing files whole, objects as records, and the stages of a fit that can resume."""
