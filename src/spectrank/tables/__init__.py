"""The caller's columns: frames, ids and bounds."""
