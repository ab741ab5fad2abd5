"""Numbers, dates and words as people type them."""
