"""What maintenance tells its caller. Importing this costs nothing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Verification:
    """The state of an index, and what a repair did or would do. References are named by path."""

    references: int
    """How many can be searched once it is repaired."""
    problems: tuple[str, ...] = ()
    """Each damaged, missing or unlisted part. Empty for a sound index."""
    lost: tuple[str, ...] = ()
    """References that must be added again, for all or some of their methods."""
    recovered: tuple[str, ...] = ()
    """References known only from their fingerprint files, so without tags or ignored ranges."""
    kept_at: str | None = None
    """Where a repair put the old catalog and the files that it could not use."""


@dataclass(frozen=True, slots=True)
class Merged:
    """The result of a merge."""

    added: int
    known: int
    """References whose content the destination already held."""
    conflicts: tuple[str, ...] = ()
    """Tags with another value in the destination, which kept its own."""
