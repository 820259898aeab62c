"""The numbers that tune the search of pictures.

A frame is one thumbnail, 0.1 s after the last. Places are shares of a picture's sides. A cell is
one pixel of a thumbnail, and an amount of texture is in cells of full contrast.
"""

from typing import NamedTuple

from cliptrace.matching.settings import Holes
from cliptrace.methods.default.settings import Pace, Tail

# What is stored. The index records these, and a change needs a new version of the kind.


class ThumbnailSettings(NamedTuple):
    """Small grey pictures, which verify a copy frame by frame."""

    width: int = 24
    """Cells across. Fewer would not tell takes apart, and more would need an exact geometry."""
    height: int = 16
    rate: float = 10.0
    """Frames per second, which sets how exact a copy's ends are."""


class KeyFrameSettings(NamedTuple):
    """Which frames get keypoints, and how many."""

    period: int = 10
    """Frames between key frames. The index's size grows with their number."""
    still_period: int = 40
    """The same while the picture stays as it is."""
    phase: int = 2
    """The first key frame, since the very first frame is often black."""
    same_picture: float = 0.93
    """The correlation with the last key frame from which the picture has stayed."""
    least_texture: int = 1
    """A frame with less is blank."""
    noise: float = 1.0
    """Grey levels of texture that count half as much as strong texture."""
    card_spread: float = 1.5
    """Colour bars, which all stations share, vary by fewer grey levels down a column..."""
    card_step: int = 6
    """...and step across by more than this..."""
    card_steps: int = 5
    """...at least so many times."""
    view: tuple[int, int] = (240, 135)
    """Pixels in which keypoints are found. Finer detail does not survive in poor copies."""
    view_shapes: tuple[float, float] = (0.93, 1.08)
    """Copies keep a picture's shape or stretch it to the view's, and keypoints survive little
    stretching. A picture whose width is outside these ratios to the view's is stored both ways."""
    max_aspect: float = 4.0
    """A longer picture is squeezed to this shape, so that its short side still holds a patch."""
    keypoints: int = 80
    """Per key frame. Enough remain for a geometry when two thirds are cropped away."""


class DetectorSettings(NamedTuple):
    """From a view to keypoints and their descriptors."""

    octaves: int = 4
    """Halvings of the view, after which it is too small for a patch."""
    levels: int = 3
    """Scales per octave, as in SIFT."""
    min_side: int = 14
    """Pixels of the smallest octave."""
    base_sigma: float = 1.25
    """Pixels of blur at the finest scale, just over that of compression."""
    blur_reach: float = 2.6
    """Sigmas at which a Gaussian is cut off."""
    min_response: float = 0.35
    """About the contrast in grey levels of the faintest blob that is kept."""
    scale_bias: float = 0.15
    """Strength grows with this power of a blob's size, since large ones survive shrinking."""
    candidates: int = 8
    """Times as many of the strongest blobs as are wanted compete for a place."""
    grid: int = 8
    """Squares to a side, among which keypoints are spread so that a caption cannot take all."""
    directions: int = 24
    """Angles that are tried for a keypoint's own."""
    direction_sigma: float = 2.0
    """Sigmas of the blob within which gradients vote for that angle."""
    direction_lobe: float = 0.75
    """The least cosine with which a gradient votes for an angle."""
    second_direction: float = 0.75
    """A second angle with this share of the votes is doubtful enough for a query to ask both."""
    patch: int = 16
    """Samples to a side of the patch that is described."""
    patch_step: float = 0.68
    """Sigmas between those samples."""
    pool_spacing: float = 4.4
    """The patch's side over the distance between its 4 x 4 pools, which keeps them inside it."""
    bins: int = 8
    """Directions of gradient in each pool, as in SIFT."""
    bin_lobe: float = 0.6
    """The least cosine with which a gradient counts for a direction."""


class CodeSettings(NamedTuple):
    """Words of keypoints."""

    key_bits: int = 20
    """A code's lowest, steadiest bits are its word. The next 24 ride along as a signature."""


THUMBNAILING, KEY_FRAMING = ThumbnailSettings(), KeyFrameSettings()
DETECTING, CODING = DetectorSettings(), CodeSettings()

# The query's side. These may change with any release, and every index gains from it.


class LookingSettings(NamedTuple):
    """What is made of a query's frames."""

    small_pixels: int = 160 * 90
    """Of every frame, for verifying. An inset of a third still has two pixels to a cell."""
    whole_pixels: int = 300 * 169
    """Of a key frame's whole view, larger than a reference's since copies are often shrunk."""
    large_pixels: int = 480 * 270
    """Of a key frame from which boxes are cut."""
    period: int = 7
    """Frames between key frames. It is coprime with the references', so some nearly coincide."""
    still_period: int = 21
    """The same while the picture stays as it is."""
    whole_keypoints: int = 240
    """In the whole view. Overlays take many, so a query has three times a reference's."""
    box_keypoints: int = 110
    """In each box, where few are wasted."""
    boxes: int = 2
    """Boxes that are described in each key frame, as in a split screen."""
    box_frames: tuple[int, int] = (12, 4)
    """Boxes are sought within so many frames of a key frame, in steps of so many."""
    window_boxes: int = 6
    """The commonest boxes of a window, which the verifier tries as places and as covers."""
    blur_from: float = 1.3
    """A view that is shrunk by more than this is blurred first..."""
    blur_sigma: float = 0.4
    """...by this many of its new pixels."""
    weak_bits: int = 4
    """A query also looks up the words that differ in any of so many least certain bits."""
    remembered_frames: int = 2
    """Key frames back in which a keypoint may have been seen before."""
    repeat_errors: int = 8
    """Bits within which a keypoint is an earlier one again, as in a logo or a still scene."""
    repeat_novelty: float = 0.4
    """The share of its vote that a keypoint keeps each time that it is seen again."""
    least_novelty: float = 0.1
    """With less, it is not looked up."""


class InsetSettings(NamedTuple):
    """Upright rectangles whose borders stay put."""

    lines: int = 7
    """The longest edges in each direction that are tried as sides."""
    min_side: float = 0.18
    """A smaller box holds too little to be recognised."""
    shapes: tuple[int, int] = (3, 2)
    """A box is less than so many times as wide as tall, and as tall as wide."""
    shape_cost: float = 0.15
    """Clarity lost per nat of departure from 16:9, the likeliest shape of a video."""
    min_clarity: float = 0.48
    """Roughly the share of its sides, over all frames, along which a box must show an edge."""
    frame_border: float = 0.6
    """The clarity of the frame's own border as a side."""
    straddle: float = 0.8
    """What an edge in the next pixel counts, since a border may straddle two."""
    edge_noise: int = 3
    """Grey levels by which a step must stand out in a flat area to be a sure edge."""
    same_box: float = 0.04
    """Boxes whose sides are all closer than this are one."""


class VotingSettings(NamedTuple):
    """From postings to proposals."""

    budget: int = 40_000
    """Postings read per key frame in a small index, where that is nearly all of them."""
    signature_errors: int = 7
    """Of 24 bits. With more, a posting is hardly likelier to be the same keypoint than any."""
    burst_power: float = 0.8
    """A keypoint's votes are divided by this power of their total: one that matches all over the
    index says little about any one place."""
    decay: float = 0.01
    """Votes that a cell loses per frame, so that a short copy stands out in a long query."""
    hough_peaks: int = 1000
    """Kept per lookup, far more than ever fail."""
    rivals: int = 3
    """Proposals per fingerprint and moment, so that one still scene does not take them all."""
    twin_frames: int = 8
    """Proposals closer than this in offset lead to one alignment."""
    failures: int = 20
    """Proposals that may fail in a window..."""
    failures_per_s: float = 0.7
    """...and more for each of its seconds."""


class PlacingSettings(NamedTuple):
    """From a proposal's keypoints to a geometry."""

    likeliest: int = 6
    """So many proposals come first..."""
    samples: tuple[int, int] = (16, 3)
    """...and match this many key frames, and the others this many. In fast motion, only frames
    that nearly coincide give a true geometry."""
    near_frames: int = 6
    """Stored key frames this close to the proposed moment are matched, or else the nearest."""
    code_errors: int = 15
    """Of 64 bits. With more, two keypoints do not match."""
    hypotheses: int = 24
    """The surest matches, each of which is tried as the seed of a geometry."""
    slacks: tuple[float, ...] = (0.22, 0.07, 0.02, 0.0)
    """In each round of fitting, the further error that is allowed per distance from the seed."""
    tolerance: float = 0.025
    """How far an inlier may be off, in the reference."""
    axis_tolerance: float = 0.3
    """The squared error of its axis, as a share of the squared axis."""
    axis_weight: float = 2.0
    """The weight of a keypoint's axes against its place."""
    grid: int = 14
    """Squares to a side. Inliers in one square count once, since they are mostly one blob."""
    min_inliers: int = 3
    """Two agree by chance all the time."""
    own_inliers: int = 5
    """A pair of frames with so many gets a geometry of its own, as a moving scene needs."""


class PlausibilitySettings(NamedTuple):
    """The geometries that real edits give."""

    areas: tuple[float, float] = (0.012, 12)
    """The reference's area over the query's: from a small inset to a close crop."""
    aspects: tuple[float, float] = (0.25, 6)
    """The reference's width over its height, as the query shows it."""
    own_aspect: float = 1.25
    """Up to this factor past the query's own shape is plausible too, however long that is."""
    shear: float = 0.35
    """The largest cosine between its sides."""
    depth: float = 0.4
    """Its farthest corner is at least this share as near as the nearest could be."""
    tilt: tuple[int, int] = (3, 30)
    """Degrees of tilt that are not odd, and further degrees that are wholly odd."""
    astray: tuple[float, int] = (0.15, 2)
    """The share that may stick out of a view which it does not fill, and the oddness per share."""


class TextureSettings(NamedTuple):
    """How two thumbnails are compared."""

    motion_noise: float = 1.5
    """Grey levels of motion that count half as much as strong motion."""
    lag: int = 2
    """Motion is the difference between this many frames after and before."""
    few_cells: float = 1.0
    """Added to both sides of a correlation, so that next to no texture cannot correlate."""
    flat_weight: float = 0.08
    """Of a cell where the reference is flat, and a query shows only noise or overlays."""
    texture_weight: float = 0.4
    """What it gains for each unit of texture around it, up to 1."""


class WarpSettings(NamedTuple):
    """Gauss-Newton steps on a geometry."""

    gain: float = 0.8
    """The share of each step that is taken, since texture is far from linear."""
    stiffness: float = 60.0
    """Holds a geometry still where there is little texture..."""
    perspective_stiffness: int = 3
    """...and its perspective this many times as firmly."""
    drift_stiffness: int = 800
    """The same from one frame to the next, while a geometry follows shake, pans and zooms."""
    zoom_gain: float = 0.4
    """The share of such a step of zoom that is taken."""
    settled: float = 0.002
    """A smaller step needs no second one."""
    lost: float = 0.2
    """With less correlation than this, a frame does not move the geometry."""
    visible: float = 0.6
    """The share of a cell that must be inside the query's frame."""


class GateSettings(NamedTuple):
    """The quick look at a placement. Bars and margins are correlations."""

    near: int = 7
    """Frames by which the placement's moment may be off."""
    around: tuple[int, int] = (12, 3)
    """A placement must last so many frames to either side, tried in steps of so many."""
    usual_distance: float = 0.2
    """A plain geometry this close is tried too, since most true ones are of few kinds."""
    convincing: float = 0.85
    """From here on, that geometry is taken at once."""
    bar: float = 0.36
    """What a placement with the fewest inliers must reach."""
    bar_per_inlier: float = 0.04
    """What each further inlier takes off that..."""
    least_bar: float = 0.1
    """...down to this."""
    odd_bar: float = 0.2
    """What a wholly odd geometry adds."""
    hope: float = 0.15
    """The most that improving a geometry usually gains."""
    steps: int = 3
    """Of that improvement."""
    sliding_inliers: int = 6
    """With so many, a placement that does not last is tried at other moments of a pan."""
    lasting: float = 0.8
    """It lasts if the frames around keep this share of its correlation."""


class LineSettings(NamedTuple):
    """The search for lines in time. Totals are sums of correlation over frames."""

    bar: float = 0.2
    """A frame adds to a line what its correlation exceeds this by."""
    motion_weight: float = 0.5
    """It also adds this share of the correlation of its motion, which fixes the moment."""
    slopes: tuple[int, float] = (23, 0.01)
    """Steps of speed to either side, and their logarithm."""
    fine_slopes: tuple[int, float] = (4, 0.002)
    """The same around the best of those."""
    slope_cost: tuple[float, float] = (1.0, 0.02)
    """The total, and the share of its total, that a changed speed pays."""
    plain_lead: tuple[float, float] = (1.01, 0.5)
    """The factor and the total by which the plain speed must lead on its own frames. In a slow
    scene with cuts, a slope can fit several pieces fairly and none well."""
    own_share: float = 0.99
    """The line of the window before stays if it has this share of the best total."""
    lead: float = 0.07
    """A parallel line takes over where it leads by this much per frame..."""
    min_lead: float = 2.5
    """...and in all."""
    takeovers: int = 4
    """The most parallel lines that are looked for."""
    tracking_bar: float = 0.3
    """Only correlation over this counts in choosing between a fixed and a moving geometry..."""
    tracking_gain: float = 1.2
    """...and the moving one must have this many times as much."""
    tracking_shift: int = 2
    """Frames by which its line is then shifted, for as long as that helps."""


class VerifyingSettings(NamedTuple):
    """From a placement to the evidence along its lines."""

    slack_frames: int = 100
    """Of the reference to either side, where lines are sought..."""
    slack_divisor: int = 4
    """...and the window's length over this, for other speeds."""
    lines: int = 8
    """The most under one geometry, as after jump cuts."""
    least_totals: tuple[int, int] = (1, 5)
    """Of the first line, and of each further one."""
    explained: float = 6.0
    """Evidence from which frames need no other proposal of the same fingerprint."""
    explained_share: float = 0.9
    """A proposal with this share of its frames explained is passed over."""
    done_share: float = 0.97
    """With this share of the window on lines, no more are sought."""
    rounds: int = 3
    """Of improving the geometry and the line in turn."""
    sampled_frames: int = 10
    """Frames of the line on which the geometry is improved..."""
    steps: int = 4
    """...in so many steps."""
    least_gain: float = 0.015
    """A geometry that adds less correlation is not taken..."""
    settled_gain: float = 0.06
    """...and one that adds less than this ends the rounds."""
    tracking_inliers: int = 6
    """With so many, a moving geometry is tried..."""
    tracking_below: tuple[int, float] = (20, 0.8)
    """...if this percentile of the frames has a correlation under this."""
    cover_reach: float = 0.6
    """Cells by which a box reaches past its sides."""
    cover_correlation: float = 0.12
    """A box with less hides the reference, and its cells are left out..."""
    max_covered: float = 0.5
    """...unless that would leave out this share of the picture."""


class ScoringSettings(NamedTuple):
    """From correlations to the extent and the evidence of a copy."""

    support_bar: tuple[float, float] = (0.15, 0.5)
    """A frame supports a copy above this correlation, and above this share of the usual one."""
    least_level: float = 0.4
    """A lower usual correlation is taken as this, so that noise does not swing the support."""
    blank_textures: tuple[int, int] = (2, 3)
    """With less texture in reference and query, a frame is black against black..."""
    blank_support: float = 0.02
    """...which is no evidence, but does not end a copy either."""
    least_correlation: float = 0.05
    """Keeps ratios to the usual correlation finite."""
    sure_correlation: float = 0.6
    """Under this, inliers and motion count less."""
    logo_cells: int = 16
    """This much texture is no evidence, since a logo on a plain ground has it."""
    query_texture: float = 1.5
    """The reference's texture counts up to this many times the query's."""
    max_correlation: float = 0.95
    """More says nothing more, since other takes of a still scene reach it."""
    best_frames: tuple[int, int] = (10, 4)
    """The picture is judged by at least so many best frames, or its frames over this number."""
    inlier_evidence: float = 0.65
    """For each inlier..."""
    counted_inliers: tuple[int, int] = (5, 25)
    """...past those that chance gives, up to so many."""
    full_frames: int = 28
    """A picture that lasts less than this is worth less: cameras pass the same places."""
    query_motion: int = 2
    """The reference's motion counts up to this many times the query's."""
    counted_motion: tuple[int, int] = (3, 40)
    """Cells of motion that are noise, and further ones with which a frame counts in full."""
    motion_evidence: tuple[float, float] = (1.3, 0.06)
    """Per frame, for the squared correlation of motion, less what unrelated figures that sway
    alike reach."""
    unsure_motion: int = 3
    """Evidence of motion that is discounted when the picture itself hardly correlates."""
    moving: int = 2
    """Evidence of motion from which a copy's time and speed are known."""
    plain_motion: int = 10
    """Cells of motion that are surely more than noise."""
    take_share: float = 0.9
    """The share of its evidence that another take of the same scene loses."""
    take_change: tuple[float, int] = (1.5, 3)
    """It takes so many cells of change to suspect one, and so many more to be sure."""
    expected_change: tuple[float, int] = (0.82, 4)
    """In a copy, change correlates this share as well as the picture, or half at so many cells."""
    take_shortfall: float = 0.2
    """Falling short of that by this much is sure."""
    take_motion: tuple[float, float] = (0.65, 0.15)
    """Motion must also correlate under this share of the picture, and this much less to be sure."""
    odd_cost: float = 3.0
    """What an alignment pays for a wholly odd geometry..."""
    speed_cost: float = 0.7
    """...for the freedom to choose its speed..."""
    tracking_cost: float = 1.5
    """...and for a geometry that moves."""
    drop: float = 15.0
    """Support lost after which a copy has ended: 1.5 s of another picture."""
    holes: Holes = Holes(0.0, 0.2, -0.4, 0.5, anchor=0.7)
    """A copy has about 1 per frame, and another picture about -1. One frame that fits ends a hole,
    since a copy of fast motion may show many frames that lie between two thumbnails."""
    tolerance_s: float = 0.35
    """Alignments closer than this are one."""
    least_support: float = 1.0
    """Stretches with less are not looked at."""
    least_evidence: float = 1.5
    """Stretches with less are forgotten: they are under what chance gives."""
    tail: Tail = Tail(2.15, 2.86)
    """Fitted by `benchmarks/calibrate.py`."""


class TemplateSettings(NamedTuple):
    """When two screens share their frame, but not what it holds."""

    step_cells: int = 5
    """A frame with more motion is part of a step, such as a new slide or a typed word."""
    step_share: float = 0.6
    """With steps in this share of its frames, a picture simply moves."""
    large_step_cells: int = 30
    """Steps with this much motion survive any copying, so they must be followed..."""
    step_correlation: float = 0.62
    """...this well. Copies reach 0.8, and other text in the same places up to 0.6..."""
    change_share: float = 0.75
    """...or else, as when frames were dropped, change must correlate this share as well as the
    whole picture."""
    least_change: float = 0.3
    """With fewer cells of change, the steps are only an encoder sharpening a still picture."""
    small_steps: int = 15
    """Smaller steps count only if there are so many frames of them..."""
    chance_correlation: float = 0.1
    """...which the query follows no better than this..."""
    partial_correlation: float = 0.62
    """...while the picture correlates under this, so that much of it is different too."""


class ContentSettings(NamedTuple):
    """What thumbnails say of their own track."""

    active_texture: int = 3
    """A frame with less is blank."""
    recur_correlation: float = 0.9
    """Two places hold the same from this correlation on."""


class RecallSettings(NamedTuple):
    """Stored thumbnails and keypoints as a query."""

    block_frames: int = 600
    """Read at once, which bounds the memory."""


LOOKING, INSETS, VOTING = LookingSettings(), InsetSettings(), VotingSettings()
PLACING, PLAUSIBILITY, TEXTURES = PlacingSettings(), PlausibilitySettings(), TextureSettings()
WARPING, GATING, LINES = WarpSettings(), GateSettings(), LineSettings()
VERIFYING, SCORING, RECALL = VerifyingSettings(), ScoringSettings(), RecallSettings()
TEMPLATES, CONTENT = TemplateSettings(), ContentSettings()
LIVE_PACE = Pace(2.5, 3.0, 1.0)
"""Short steps tell an airing soon, and cost twice as much."""
