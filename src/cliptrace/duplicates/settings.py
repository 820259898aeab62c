"""The numbers that tune the search for duplicates. None of them can make a file spare."""

from typing import NamedTuple


class PairingSettings(NamedTuple):
    """What fingerprints suggest of two files."""

    min_shared_s: float = 3.0
    """Less in common than this, such as one sound effect, does not make a pair."""
    slack_s: float = 1.0
    """The ends of matches are inexact, so a file seems to be inside another with this unmatched,"""
    slack_share: float = 0.04
    """or this share of it,"""
    max_slack_s: float = 5.0
    """but no more than this."""
    likely_share: float = 0.8
    """Two files are compared closely if this share of one matches. It is generous, since stored
    fingerprints miss dark and quiet stretches."""
    max_framing: float = 0.2
    """A corner that moves by a larger share of the picture makes a new work, not a spare copy."""
    max_retiming: float = 0.05
    """So does a larger change of speed or pitch."""
    max_tries: int = 16
    """A file is compared closely with at most so many kept files. Otherwise a thousand versions
    of a spot would take all their pairs."""


class CommonSettings(NamedTuple):
    """Material that many files share."""

    least_files: int = 4
    """From so many files on, a list of them is shorter to read than their pairs."""
    crowd_files: int = 12
    """From so many on, their pairs are not searched either."""
    margin_s: float = 2.0
    """Hidden on either side of a crowd's stretch, since a few words would find all its pairs."""


PAIRING, COMMON = PairingSettings(), CommonSettings()
