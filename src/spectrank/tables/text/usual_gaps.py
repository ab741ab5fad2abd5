"""The usual spellings of a gap. The command's help needs them, so this imports nothing."""

USUAL_GAPS = (
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "#null!", "none", "missing"),
    *("\\n", "?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
"""These spell a missing number, in lower case. In text, each must agree with `GapHabits`."""
