"""When each row was recorded, and where that puts its cells in series of even steps."""
