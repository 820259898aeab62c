"""Find all shared material in a collection, say which files are spare, and move those aside."""

from cliptrace.duplicates.finding import find_duplicates
from cliptrace.duplicates.moving import Move, move_aside, put_back
from cliptrace.duplicates.results import Common, Duplicates, File, Group, Occurrence, Pair

__all__ = [
    "Common",
    "Duplicates",
    "File",
    "Group",
    "Move",
    "Occurrence",
    "Pair",
    "find_duplicates",
    "move_aside",
    "put_back",
]
