"""The numbers that tune the search of sound. A frame is one spectrum, 16 ms after the last."""

from typing import NamedTuple

from cliptrace.matching.settings import Holes
from cliptrace.methods.default.settings import Pace, Tail

# What is stored. The index records these, and a change needs a new version of the kind.


class PickingSettings(NamedTuple):
    """From 8 kHz sound to spectral peaks."""

    fft_size: int = 1024
    """Samples under the Hann window. Bins of 7.8 Hz part the notes of a chord."""
    hop: int = 128
    """Samples from frame to frame, few enough that a peak hardly moves with the grid's phase."""
    low_bin: int = 12
    """Under 94 Hz there is mostly hum, and small speakers play nothing."""
    high_bin: int = 496
    """From 3,875 Hz on, resamplers differ."""
    sub_bins: int = 4
    """Steps per bin in a stored frequency, which ratios of low notes need."""
    max_shift_bins: float = 0.7
    """How far interpolation may move a peak from its bin."""
    power_floor: float = 1e-7
    """Just above the rounding noise of 16-bit samples, so that dither and silence look alike."""
    tone_frames: int = 8
    """The time over which a tone is recognised. Its faint ripples and rounding errors are the same
    in every file that holds it, and would match."""
    tone_change: float = 1e-4
    """In a tone, less than this share of the power changes in that time."""
    band_bins: int = 8
    """Bins to either side whose mean is the local envelope, which equalisers change. Even."""
    steady_frames: int = 47
    """Frames to either side whose mean is what stays the same, and so says nothing of time."""
    steady_share: float = 0.7
    """How much of that is taken out. The rest keeps held notes."""
    reach_frames: int = 3
    """A peak is the highest point within so many frames..."""
    reach_bins: int = 3
    """...and so many bins. At least 3, so that four bins hold one peak at most."""
    min_height: float = 0.5
    """Nats over the envelope. Lower maxima are ripples."""
    loudness_share: float = 0.2
    """Peaks rank by their height plus this share of their log power: loud ones outlast noise."""
    rank_frames: int = 31
    """A peak is ranked among those within so many frames, which makes a second."""
    tiers: tuple[int, ...] = (12, 28, 35, 60, 90)
    """A peak is in tier i if fewer than tiers[i] are stronger. Words use the first tiers, and
    verification all."""
    block_frames: int = 2048
    """Frames that are picked at once, few enough to stay in the cache."""
    context_frames: int = 96
    """A peak depends on no sound further away than this."""


class PairSettings(NamedTuple):
    """Words of two peaks."""

    tiers: int = 3
    """Tiers of peaks that make stored words: 35 a second."""
    partners: int = 3
    """Following peaks that each is joined with. The index's size grows with this."""
    min_gap: int = 2
    """Frames. Closer peaks may swap in time."""
    max_gap: int = 92
    """Frames. It fills the five bits of a gap."""
    gap_step: int = 3
    """Frames per step of the gap, since noise moves a peak by one."""
    frequency_step: int = 2
    """Quarter bins per step. Peaks that survive noise hardly move."""
    reach: int = 126
    """Steps of frequency between the two, which fill eight bits."""


class TripletSettings(NamedTuple):
    """Words of three peaks."""

    tiers: int = 1
    """Tiers of peaks that make stored words: all three must survive, so only the strongest."""
    partners: int = 4
    """Following peaks that each is joined with, two at a time."""
    min_span: int = 10
    """Frames from first to last peak. Shorter spans give no usable ratio of times."""
    max_span: int = 92
    """Frames. It fits the payload's seven bits."""
    ratio_steps: int = 64
    """Steps per octave in a ratio of frequencies. Partners lie within one octave."""
    time_steps: int = 5
    """Steps per unit in the ratio of times, which a frame's error must seldom change."""
    base_bin: int = 10
    """The bin of pitch 0, just under the lowest peak."""
    pitch_steps: int = 90
    """Steps per octave of the payload's pitch, so that all bins fit nine bits."""
    band_steps: int = 45
    """Steps of pitch per band. A word holds its band, which a change of pitch moves by one."""


PICKING, PAIR, TRIPLET = PickingSettings(), PairSettings(), TripletSettings()

# The query's side. These may change with any release, and every index gains from it.


class ProbingSettings(NamedTuple):
    """The words that a query asks for. A penalty says how many times less likely a word is to be
    among a true reference's than the likeliest. They are fitted to damaged copies."""

    pair_tiers: int = 5
    """Tiers of peaks in pairs. Noise reorders peaks, so a query uses more than are stored."""
    pair_partners: int = 14
    """Following peaks that each is joined with, since noise puts others in between."""
    tier_penalties: tuple[int, ...] = (1, 1, 1, 2, 7)
    """For each peak of a pair, by its tier."""
    pair_partner_scale: int = 7
    """The partner's number at which a pair's penalty doubles. It grows with the cube."""
    neighbour_penalties: tuple[int, ...] = (1, 2, 5, 5)
    """For the pair itself, one frame more or less, and either peak a quarter bin off."""
    max_pair_penalty: int = 40
    """Longer shots are not asked."""
    triplet_tiers: int = 2
    """Tiers of peaks in triplets."""
    triplet_partners: int = 12
    """Following peaks that each is joined with, two at a time."""
    tier_doublings: int = 2
    """How often a triplet's penalty doubles for each peak of the second tier."""
    triplet_partner_scale: int = 50
    """The square of the partner's number at which a triplet's penalty doubles."""
    rounding_penalty: float = 1.5
    """For a measure that is rounded the other way, right on the border of two steps."""
    rounding_error: float = 0.1
    """The usual error of a measure, in its steps."""
    band_slack: int = 10
    """Steps of pitch from a band's middle that cost nothing."""
    band_scale: int = 16
    """Further steps at which the penalty doubles."""
    max_triplet_penalty: int = 60
    """Longer shots are not asked."""
    max_change: float = 1.27
    """The largest ratio of pitch or speed that is looked for."""


class VotingSettings(NamedTuple):
    """From postings to proposals."""

    pair_budget: int = 130
    """Postings read per frame of query in a small index, where that is nearly all of them."""
    triplet_budget: int = 160
    """The same for triplets."""
    decay: float = 0.002
    """Votes that a cell loses per frame, so that a short copy stands out in a long query."""
    burst: tuple[int, float] = (3, 0.25)
    """A vote within so many frames of the last counts only this share: the words of one chord
    share their peaks, and so match together by chance."""
    least_votes: int = 3
    """Cells with fewer are chance, and are most of all cells."""
    hough_peaks: int = 1000
    """Kept per lookup, far more than ever fail."""
    rivals: int = 4
    """Proposals per fingerprint and moment, so that one loop does not take them all."""
    pair_cell_frames: int = 4
    """Frames of offset per cell of pairs."""
    triplet_cell_frames: int = 32
    """Frames of offset per cell of triplets, whose rough speed blurs the offset."""
    speed_step: float = 0.06
    """The logarithm of the ratio of two cells' speeds, about the error of one triplet."""
    pitch_step: int = 3
    """Steps of pitch per cell."""
    usual_speed: float = 0.7
    """A change of speed under this share of a cell is none..."""
    usual_pitch: float = 0.01
    """...and so is a change of pitch under this logarithm."""
    unusual_share: float = 0.8
    """The height that a Hough peak keeps if speed and pitch are changed unalike, which is rare."""
    short_frames: int = 100
    """Votes over this many frames say as much about the speed as their cell does."""
    twin_frames: int = 24
    """Proposals closer than this in offset, within a cell in speed..."""
    twin_pitch: float = 0.03
    """...and within this share in pitch lead to one alignment."""
    failures: int = 6
    """Proposals of triplets that may fail in a window..."""
    failures_per_s: float = 0.25
    """...and more for each of its seconds."""
    pair_failures: float = 1.5
    """Times as many for pairs, which are cheaper to test."""


class RankingSettings(NamedTuple):
    """How well a reference's peaks fit the query's spectrogram."""

    cell_frames: int = 4
    """Frames per cell of evidence, which sets how exact a copy's ends are."""
    block_cells: int = 3
    """Cells that are ranked together. 0.2 s fit between two syllables of a voice on top."""
    min_peaks: int = 3
    """A block with fewer peaks is silence."""
    rivals: int = 192
    """A block is ranked among this many shifts to either side."""
    same_frames: int = 4
    """Shifts this close to the alignment are no rivals."""
    tie_margin: float = 0.02
    """A rival within so many nats per peak ties with the alignment, as in a steady tone."""
    clip: tuple[float, float] = (-1.0, 3.0)
    """Nats. No single loud or missing peak decides."""
    steps: int = 32
    """Values are whole numbers of this many steps per nat, which add up twice as fast."""
    shifts: int = 16
    """Frames to either side in which an alignment is refined, half a cell of triplets."""


class Closeness(NamedTuple):
    """Warps are one within so many frames, this share of pitch, and twice that of speed."""

    frames: float
    share: float


class VerifyingSettings(NamedTuple):
    """From a proposal to a fitted warp."""

    local_frames: int = 100
    """Frames around the votes that are tried first. A rough speed holds about as long."""
    rough_tiers: int = 3
    """Tiers of peaks that refine a rough warp, since all would cost three times as much."""
    rough_speeds: tuple[int, float] = (4, 0.0125)
    """Steps to either side, and their logarithm, which cover a cell of speed."""
    rough_pitches: tuple[int, float] = (3, 0.0055)
    """The same for pitch."""
    gate: float = 5.5
    """Support near the votes from which the whole window is compared."""
    likely: float = 13.0
    """Support from which a proposal counts as a copy, and not as a failure."""
    fine_steps: int = 4
    """Steps to either side in polishing. One of speed moves the far end by a frame."""
    fine_pitch: float = 0.001
    """The logarithm of one such step of pitch."""
    rounds: int = 12
    """The most rounds of polishing. Each may lengthen the stretch that matches."""
    least_gain: float = 0.01
    """Polishing stops when a round adds less than this share of the support."""
    same_pitch: float = 0.0025
    """A smaller change of pitch is lost in rounding, and taken to be none."""
    same_speed_frames: float = 2.5
    """Likewise a change of speed that moves the far end by less than this."""
    rough_twin: Closeness = Closeness(24, 0.02)
    """A rough proposal this close to a known warp would lead to it."""
    exact_twin: Closeness = Closeness(5, 0.02)
    """The same for a proposal at the reference's own speed."""
    refined_twin: Closeness = Closeness(3, 0.01)
    """The same once it is refined."""
    fitted_twin: Closeness = Closeness(2, 0.005)
    """The same once it is fitted."""


class ScoringSettings(NamedTuple):
    """From ranks to the extent and the evidence of a copy. Support is in nats of log odds."""

    drowned: float = 0.45
    """The share of a copy's blocks that are expected to be drowned out."""
    rank_power: float = 0.25
    """In the others, a rank is under the share s with the probability s ** rank_power."""
    warp_cost: float = 5.0
    """What an alignment pays for the freedom to choose its speed and pitch..."""
    warp_cost_per_s: float = 1.3
    """...and per second, since the same tune at another tempo fits faintly all along."""
    effect_s: float = 2.0
    """Less than this in common is likelier a stock sound effect than a copy, and counts less."""
    drop: float = 12.0
    """Support lost after which a copy has ended. It bridges a sentence spoken on top."""
    holes: Holes = Holes(0.2, 2.5, 0.04, 0.65)
    """A clean copy has 0.83 per cell, one under a loud voice 0.3, and other sound -0.1."""
    pause_db: float = 18.0
    """A stretch this far under the louder parts of a copy is a pause..."""
    pause_cells: int = 7
    """...if it lasts this many cells, unlike the rest between two beats..."""
    mute_db: float = -100.0
    """...and is not under this, where 16-bit samples are all zero."""
    tolerance_s: float = 0.1
    """Alignments closer than this are one."""
    least_support: float = 1.0
    """Stretches with less are not looked at."""
    least_evidence: float = 5.0
    """Stretches with less are forgotten: they are under what chance gives."""
    tail: Tail = Tail(9.83, 2.08)
    """Fitted by `benchmarks/calibrate.py`."""


class ContentSettings(NamedTuple):
    """What peaks say of their own track."""

    active_frames: int = 16
    """A moment is silent if there is no peak within so many frames."""
    recur_frames: int = 32
    """Two places are compared over so many frames to either side..."""
    recur_share: float = 0.35
    """...and hold the same if this share of the peaks are within a frame and a bin of another.
    Exact repeats have about 0.8, and chance gives 0.03."""


class RecallSettings(NamedTuple):
    """Stored peaks as a query."""

    peak_height: int = 3
    """Nats of the hill that stands in for each peak, which is as high as a value counts."""


PROBING, VOTING, RANKING = ProbingSettings(), VotingSettings(), RankingSettings()
VERIFYING, SCORING, RECALL = VerifyingSettings(), ScoringSettings(), RecallSettings()
CONTENT = ContentSettings()
LIVE_PACE = Pace(2.0, 4.0, 1.0)
"""Short steps tell an airing soon, and cost three times as much."""
