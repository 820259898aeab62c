"""CRIM's system: exhaustive nearest-neighbour mapping."""
