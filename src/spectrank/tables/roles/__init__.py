"""What each column is: a measurement, a category, or something to leave alone."""
