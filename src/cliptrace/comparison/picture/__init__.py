"""Compare two picture tracks."""
