"""Bags of audio words and of visual words, and their late fusion."""
