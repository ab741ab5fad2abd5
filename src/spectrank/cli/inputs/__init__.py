"""The readings of a sheet: as a table, a log in one file or several, or pairs of ids."""
