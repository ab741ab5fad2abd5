"""The columns of pandas, Polars and Arrow, in each library's own types."""
