"""Train the projection that turns keypoint descriptors into 64-bit codes.

    python scripts/train_codes.py PICTURES src/cliptrace/data/codes.npz

The shipped one was trained on Debian's mate-backgrounds, plasma-workspace-wallpapers and
tuxpaint-stamps-default, unpacked into PICTURES. Each picture is damaged as a copy would be, and
keypoints that land on each other are paired. The projection keeps the directions in which
descriptors vary most between places and least within a pair, the steadiest first.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg

from cliptrace.methods.default.video.keypoints import MIRROR, detect

BITS, VIEWS = 64, 2000
SIZE = np.array([240, 135])


def load(folder):
    """Backgrounds (the largest file of each wallpaper) and cut-out photographs."""
    backgrounds, stamps = {}, []
    for path in sorted(Path(folder).rglob("*")):
        if path.suffix not in {".jpg", ".png"} or path.is_symlink():
            continue
        if "stamps" in path.parts:
            image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            if (
                "cartoon" not in path.parts
                and image.shape[2:] == (4,)
                and min(image.shape[:2]) > 99
            ):
                stamps.append(image)
        elif path.stat().st_size > 100_000:
            backgrounds[path.parent if "contents" in path.parts else path] = path
    pictures = [
        cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_2) for path in backgrounds.values()
    ]
    return [cv2.resize(p, (960, 540), interpolation=cv2.INTER_AREA) for p in pictures], stamps


def scene(rng, backgrounds, stamps):
    background = backgrounds[rng.integers(len(backgrounds))]
    width = rng.integers(400, 960)
    x, y = rng.integers(961 - width), rng.integers(541 - width * 9 // 16)
    image = cv2.resize(background[y : y + width * 9 // 16, x : x + width], (480, 270)).astype("f4")
    for _ in range(rng.integers(6)):
        stamp = stamps[rng.integers(len(stamps))]
        zoom = rng.uniform(80, 260) / max(stamp.shape)
        stamp = cv2.resize(stamp, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        x, y = rng.integers(481 - stamp.shape[1]), rng.integers(271 - stamp.shape[0])
        under = image[y : y + stamp.shape[0], x : x + stamp.shape[1]]
        under += stamp[..., 3] / 255 * (stamp[..., :3].mean(axis=2) - under)
    return image


def damage(rng, image):
    """A damaged copy, and the affine map onto it."""
    warp = cv2.getRotationMatrix2D((240, 135), rng.normal(0, 10), 2 ** rng.uniform(-0.4, 0.7))
    warp[:, :2] = warp[:, :2] @ (np.eye(2) + rng.normal(0, 0.07, (2, 2)))
    image = cv2.warpAffine(image, warp, (480, 270), borderMode=cv2.BORDER_REFLECT)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 2.5))
    image = 255 * (image.clip(0) / 255) ** (2 ** rng.normal(0, 0.5))
    image = (image + rng.normal(0, rng.uniform(0, 8), image.shape)).clip(0, 255).astype("u1")
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(10, 70))])[1]
    return cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE), warp


def pairs(rng, image):
    copy, warp = damage(rng, image)
    a, b = (
        detect(
            cv2.resize(picture.astype("u1"), SIZE, interpolation=cv2.INTER_AREA), count, turns=turns
        )
        for picture, count, turns in ((image, 90, 1), (copy, 200, 2))
    )
    linear = warp[:, :2]
    places = a.shapes[:, :2] @ linear.T + warp[:, 2] / 2
    sigmas = a.shapes[:, 2:3] * np.sqrt(np.linalg.det(linear))
    angles = a.shapes[:, 3:] + np.arctan2(linear[1, 0] - linear[0, 1], np.trace(linear))
    same = (
        (np.linalg.norm(places[:, None] - b.shapes[:, :2], axis=2) < 0.8 * sigmas)
        & (abs(np.log(b.shapes[:, 2] / sigmas)) < 0.3)
        & (np.cos(b.shapes[:, 3] - angles) > 0.9)
    )
    i, j = same.nonzero()
    return np.stack([a.descriptors[i], b.descriptors[j]], axis=1)


def main(folder, out):
    rng = np.random.default_rng(0)
    material = load(folder)
    found = np.concatenate([pairs(rng, scene(rng, *material)) for _ in range(VIEWS)])
    found = np.concatenate([found, found[..., MIRROR]])
    between, within = np.cov(found[:, 0].T), np.cov((found[:, 0] - found[:, 1]).T)
    # The ridge keeps out directions that are steady only because nothing varies in them.
    ridge = 0.1 * np.trace(within) / len(within) * np.eye(len(within))
    projection = scipy.linalg.eigh(between, within + ridge)[1][:, ::-1][:, :BITS]
    medians = np.median(found[:, 0] @ projection, axis=0)
    np.savez_compressed(out, projection=projection.astype("f2"), medians=medians.astype("f4"))
    bits = found @ projection > medians
    print(f"{len(found) // 2} pairs; share of flipped bits in each 8:")
    print((bits[:, 0] != bits[:, 1]).mean(axis=0).reshape(8, 8).mean(axis=1).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
