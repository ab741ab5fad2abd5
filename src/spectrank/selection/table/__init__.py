"""Learning a model of a table: which models are tried on held-out cells, and how they combine."""
