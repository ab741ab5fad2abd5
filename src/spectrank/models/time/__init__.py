"""Models in which a row is informed by the rows before and after it."""
