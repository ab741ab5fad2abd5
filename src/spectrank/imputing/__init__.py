"""Fitting a table, and turning its cells into fills, intervals and draws.

`fitting.fit_table` returns a `FittedTable`. Its `Intake` turns a caller's table into `Cells`, and
its `TableModel` gives the `Predictive` of their gaps, from a `NumberModel` and the rules.

Cells here hold all the numeric columns, in the caller's units. A `Model` is handed only the columns
that vary, standardised, and `origins` of a log scale are in those units too.

Where ranges disagree, the first of these prevails:

1. limits: what the caller has measured of a gap, which also informs the rest of its row.
2. bounds: what the caller allows as an answer. `Cells.bounds` holds these, cut to the limits.
3. floors: an amount is not negative.
4. sums.
5. the ends of a scale, and the reach beyond the fitted values, which are only what was seen.
"""
