"""The numbers that tune matching in any medium. They are all on the query's side."""

import math
from typing import NamedTuple


class LookupSettings(NamedTuple):
    """How much of an inverted file a query reads, and what a word's vote weighs."""

    small_index_postings: float = 2e6
    """Budgets are stated for an index up to this size, which is about five hours of sound."""
    root_growth: int = 16
    """A budget grows with the root of the index's size up to this factor, and from there on with
    the size itself, since a still smaller share of the words would find little."""
    least_postings: int = 1 << 20
    """The IDF takes a smaller index to have this many postings, or no word in it would be rare."""
    idf_origin: int = 6
    """Nats of surprise at which a word is worth nothing: one posting in 400."""
    idf_unit: int = 8
    """Further nats for a weight of 1."""
    idf_range: tuple[float, float] = (0.05, 1.2)
    """No word weighs nothing, and no single word makes a Hough peak."""


class CrowdSettings(NamedTuple):
    """The search for material that many references share."""

    least: int = 8
    """References verified at one moment from which more are suspected."""
    most: int = 20_000
    """References at which the effort stops growing, which bounds the memory of a window."""
    common_postings: int = 32
    """A word with a shorter list is left to the ordinary search."""
    sure_penalty: float = 1.5
    """Only probes with no higher penalty are sampled, since the rest seldom hit."""
    sampled_lists: int = 48
    """The fewest long lists in a sample, which is enough for a Hough peak."""
    sampled_postings: int = 30_000
    """More are sampled while they fit this many postings, a tenth of an ordinary window's."""
    scouting_failures: int = 3
    """Proposals that may fail while scouting, which every window pays for."""
    postings_per_member: int = 200
    """What the budget gains for each reference of a crowd, so that each gets many votes."""
    peaks_per_member: int = 24
    """Hough peaks gained likewise, since one copy fills many neighbouring cells."""
    failures_per_member: float = 0.1
    """Failures gained likewise, since a few false proposals rank among the true ones."""
    covered_share: float = 0.25
    """A proposal that overlaps a verified copy of its fingerprint by this share is passed over."""


class Holes(NamedTuple):
    """When a stretch inside a copy is something else. Levels are a medium's support per cell."""

    bar: float
    """Cells under this level speak for a hole..."""
    blip: float
    """...and it goes on past a chance fit that has this much over the bar in all."""
    ceiling: float
    """A stretch with a higher mean still holds some of the copy."""
    clear: float
    """Beside a copy at this level, the shortest hole is sure. A fainter copy is often drowned out
    for a while, so there a hole must be longer, by the square of the ratio."""
    anchor: float = math.inf
    """A cell at this level is no chance, so a copy reaches it unless a hole lies between."""


class TrackingSettings(NamedTuple):
    """How alignments are followed, and cut into copies."""

    straggle_rate: float = 0.3
    """Cells at an end with under this share of a copy's mean support are there by chance."""
    straggle_total: float = 4.0
    """An end with this much support in all is real, however slowly it came."""
    sliver_support: float = 0.8
    """Copies often run to an end of either file, so a rest that is too short for a hole is added
    to them, unless it has this much evidence against it."""
    hole_s: float = 1.2
    """The shortest hole, as measured. Cells overlap, so a scene of 1.5 s may measure this."""
    flank_s: float = 2.0
    """The level of a copy beside a hole is taken over this long on each side."""
    end_slack_s: float = 1.0
    """A track that stops this long before its window does has run out of reference."""
    takeover_lead: float = 1.1
    """A new alignment takes over a copy unless the old one's support is this many times its own."""
    edge_s: float = 1.2
    """Sound and picture may see one copy begin or end this far apart."""
    min_leftover_s: float = 1.5
    """What a better alignment with the same reference leaves over must be this long to count."""
    neighbour_s: float = 1.0
    """Copies this close together on one alignment are one."""
    tie_share: float = 0.02
    """Exact repeats of a loop verify alike. The votes see finer, so the first keeps this lead."""
    alternative_share: float = 0.8
    """A rival with this share of a copy's length and score is another place that fits."""


LOOKUP, CROWDS, TRACKING = LookupSettings(), CrowdSettings(), TrackingSettings()
