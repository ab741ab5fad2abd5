"""Categories: as scores that help to predict the numbers, and as gaps to fill."""
