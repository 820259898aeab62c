"""Find all shared material in a collection, from its fingerprints alone."""

from cliptrace.duplicates.groups import Duplicates, Group, Pair, organise

__all__ = ["Duplicates", "Group", "Pair", "organise"]
