"""What the observed cells of a table obey, which its fills, intervals and draws obey too."""
