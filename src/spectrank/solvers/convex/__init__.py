"""The routes to the minimiser of a loss plus a convex penalty, and its certificate."""
