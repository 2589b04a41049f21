"""Files in, data frames out."""
