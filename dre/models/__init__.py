"""Models of the log-ratio, shared by the methods."""
