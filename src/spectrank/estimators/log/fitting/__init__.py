"""From a log's entries to the estimates of `MatrixCompletion`."""
