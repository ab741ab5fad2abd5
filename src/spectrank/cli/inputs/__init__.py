"""What a sheet is taken for: a table, a log in one file or several, or pairs of ids."""
