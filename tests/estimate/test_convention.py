import numpy as np
from files import chip, noted, put

from sar_nb.estimate.cutouts import cutouts
from sar_nb.estimate.loading import load


def test_estimated_boxes_follow_the_given_masks(tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[18:38, 24:42] = 1  # far beyond the bright returns at the top, and within them on the left
    for number in range(10):
        put(tmp_path, f"chips/train/tank/{number}.tif", chip(number))
    assert all(abs(scene.labels[0].box[1] - 18) > 4 for scene in load(tmp_path).splits["train"])
    for number in range(5):
        put(tmp_path, f"chip-masks/train/tank/{number}.png", mask)
    data = load(tmp_path)
    assert np.allclose([scene.labels[0].box for scene in data.splits["train"]], (24, 18, 42, 38), atol=1)
    assert np.allclose([np.ptp(np.argwhere(cutout.target), axis=0) for cutout in cutouts(data)], (19, 17), atol=1)
    assert noted(data, "fit the given masks")
