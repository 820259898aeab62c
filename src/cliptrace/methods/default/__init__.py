"""The default method: words propose alignments, and the fingerprints themselves verify them."""

from collections.abc import Sequence

from cliptrace import fusion
from cliptrace.match import Hit
from cliptrace.methods.default import scale
from cliptrace.methods.default.picture import PictureScanner
from cliptrace.methods.default.picture_prints import CODES, KEYPOINTS, THUMBNAILS
from cliptrace.methods.default.sound import SoundScanner
from cliptrace.methods.default.sound_prints import PAIRS, PEAKS, TRIPLETS
from cliptrace.options import Options
from cliptrace.protocol import Detector, Library, Method


def _threshold(library: Library, options: Options) -> float:
    return scale.threshold(options.profile, library.hours())


def _fuse(hits: Sequence[Hit], library: Library, options: Options) -> list[Hit]:
    return fusion.fuse(hits, chance=scale.CHANCE, sure=_threshold(library, options))


SOUND = Detector((PEAKS,), (PAIRS, TRIPLETS), lambda library, _: SoundScanner(library))
PICTURE = Detector((THUMBNAILS, KEYPOINTS), (CODES,), lambda library, _: PictureScanner(library))
METHOD = Method((SOUND, PICTURE), _fuse, _threshold, divisible=True, picture_rate=THUMBNAILS.rate)
