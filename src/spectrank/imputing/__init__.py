"""A table's way from its cells to its fills, intervals and draws, and the fit that paves it.

`fitting.fit_table` returns a `FittedTable`. Its `Intake` turns a caller's table into `Cells`, and
its `TableModel` gives the `Predictive` of their gaps, from a `NumberModel` and the rules.
"""
