"""The matrix of least trace norm that matches noiseless measurements."""
