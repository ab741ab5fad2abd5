"""The work of each command, which is imported only once its arguments have been parsed."""
