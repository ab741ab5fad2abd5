"""Finding the gross errors in a table, by a rule that judges each row on its own."""
