"""What maintenance tells its caller. Importing this costs nothing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class KindInfo:
    """One version of one kind of fingerprint in an index."""

    name: str
    version: int
    optional: bool
    """Whether a reference can be searched without it."""
    references: int
    """How many have it."""
    methods: tuple[str, ...] = ()
    """Those of the index's methods that use it. Empty if this release does not know it."""
    missing: tuple[str, ...] = ()
    """The references that were added with such a method, and lack it."""
    mismatch: str = ""
    """If it was made with other settings than this release's, which ones."""

    @property
    def shortfall(self) -> str:
        """What is missing and how to fill it in, in words. Empty if nothing is."""
        if not self.missing:
            return ""
        first, *others = self.missing
        who = (
            f"{len(self.missing)} references, such as {first}, lack" if others else f"{first} lacks"
        )
        option = "" if "default" in self.methods else f" with --method {self.methods[0]}"
        return (
            f"{who} the {'optional ' * self.optional}{self.name} fingerprints of version "
            f"{self.version}; add the media again{option}"
        )


@dataclass(frozen=True, slots=True)
class Verification:
    """The state of an index, and what a repair did or would do. References are named by path."""

    references: int
    """How many it holds once it is repaired."""
    problems: tuple[str, ...] = ()
    """Each damaged, missing or unlisted part, and all of `unsearchable`. Empty if all is well."""
    lost: tuple[str, ...] = ()
    """References that must be added again, for all or some of their fingerprints."""
    recovered: tuple[str, ...] = ()
    """References known only from their fingerprint files, so without tags or ignored ranges."""
    kept_at: str | None = None
    """Where a repair put the old catalog and the files that it could not use."""
    unsearchable: tuple[str, ...] = ()
    """The problems that are no damage, and that no repair mends: this release needs fingerprints
    of another kind, version or settings than some references have."""


@dataclass(frozen=True, slots=True)
class Merged:
    """The result of a merge."""

    added: int
    known: int
    """References whose content the destination already held."""
    conflicts: tuple[str, ...] = ()
    """Tags with another value in the destination, which kept its own."""
    missing: tuple[str, ...] = ()
    """Each kind of fingerprint that some of the destination's references now lack, in words."""
