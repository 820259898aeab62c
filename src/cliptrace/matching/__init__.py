"""Matching machinery that knows no medium."""
