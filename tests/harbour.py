"""A small simulated data set of labelled scenes: ships of many sizes off a coast."""

import cv2
import numpy as np

from sar_nb.core.regions import label_of
from sar_nb.core.types import Dataset, Scene, Stretch

SEA, LAND = 0, 1


def harbour_scene(name, seed, border=0):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(150, 260, 2)
    cover = np.zeros((height, width), np.uint8)
    cover[:, : rng.integers(20, 60)] = LAND
    pixels = (rng.rayleigh(8, cover.shape) * np.where(cover, 6 * rng.gamma(1, 1, cover.shape), 1)).astype(np.float32)
    labels = []
    for row, category in ((0.3, 0), (0.7, 1)):
        length = rng.uniform(8, 40)
        hull = ((rng.uniform(90, width - 40), row * height), (length, 3 + length / 4), rng.uniform(0, 180))
        mask = cv2.ellipse(np.zeros_like(cover), hull, 1, -1).view(bool)
        pixels[mask] = rng.uniform(200, 250, mask.sum())
        labels.append(label_of(mask, category))
    pixels = np.minimum(pixels, 255)
    pixels[height - border :] = np.nan
    return Scene(name, pixels, tuple(labels), cover, digest=f"{seed}")


def harbour(seed=0, border=0):
    splits = {
        split: tuple(harbour_scene(f"{split}/{k}.png", (seed, number, k), border) for k in range(count))
        for number, (split, count) in enumerate({"train": 6, "val": 2, "test": 2}.items())
    }
    return Dataset(("ferry", "tug"), splits, Stretch(), ("sea", "land"), key=f"harbour-{seed}-{border}")
