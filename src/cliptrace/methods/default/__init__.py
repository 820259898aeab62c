"""The default method: words propose alignments, and the fingerprints themselves verify them."""

from cliptrace.methods.default import picture, sound
from cliptrace.protocol import Method

METHOD = Method((sound.DETECTOR, picture.DETECTOR), lambda h, *_: list(h), lambda *_: 20)
