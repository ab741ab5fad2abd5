"""The marginal of a column, and the predictive distribution of a gap."""
