"""Mirror descent, the descents that it is compared with, and its limit."""
