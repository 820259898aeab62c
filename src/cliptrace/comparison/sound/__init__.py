"""Compare two sound tracks."""
