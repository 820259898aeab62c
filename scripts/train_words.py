"""Train the vocabularies that the words methods ship with.

    python scripts/train_words.py audio MATERIAL src/cliptrace/data/audio_words.npz
    python scripts/train_words.py visual MATERIAL src/cliptrace/data/visual_words.npz

MATERIAL holds Debian packages unpacked with `dpkg -x`, each in a folder of its name. Sound comes
from warzone2100-music and the spoken descriptions in tuxpaint-stamps-default, pictures from the
latter, mate-backgrounds and plasma-workspace-wallpapers. None of it is in the benchmark.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import train_codes

from cliptrace import training
from cliptrace.methods.papers.words import audio as words_audio
from cliptrace.methods.papers.words import video as words_video


def audio(material):
    """About as much speech as music."""
    music = sorted((material / "warzone2100-music").rglob("*.opus"))[::3]
    speech = sorted((material / "tuxpaint-stamps-default").rglob("*.ogg"))[::3]
    return training.learn([*music, *speech], [words_audio.TRAINING])[0][0]


def visual(material):
    """Collages of backgrounds and cut-out photographs, half of them blurred and compressed."""
    rng, pictures = np.random.default_rng(0), train_codes.load(material)
    size, found = (words_video.SIDE, words_video.SIDE * 9 // 16), []
    while sum(map(len, found)) < training.MAX_VECTORS:
        image = train_codes.scene(rng, *pictures)
        if len(found) % 2:
            image = train_codes.damage(rng, image)[0]
        image = cv2.resize(image.astype(np.uint8), size, interpolation=cv2.INTER_AREA)
        found.append(words_video.sift(image)["vector"])
    return words_video.fit(np.concatenate(found))


if __name__ == "__main__":
    which, material, out = sys.argv[1:]
    np.savez_compressed(out, **{"audio": audio, "visual": visual}[which](Path(material)))
