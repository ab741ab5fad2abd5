"""This says whether a fill can be trusted: tests on hidden cells, plots, and the HTML page."""
