"""8-bit pictures among deeper images."""

import cv2
import numpy as np
import pytest
from files import noted, put, ships

import sar_nb


@pytest.mark.parametrize("deep_images", [1, 3, 5])
def test_one_stretch_suits_both_depths(tmp_path, deep_images):
    ships(tmp_path, 6)
    for number in range(deep_images):
        name = f"images/train/train{number}.png"
        put(tmp_path, name, cv2.imread(tmp_path / name, 0).astype(np.uint16) * 200)
    data = sar_nb.load(tmp_path)
    shown = [data.stretch.to_bytes(scene.pixels[:, :]) for scene in data.splits["train"]]
    assert all(45 < np.median(grey) < 75 and np.median(grey[30:40, 30:60]) > 200 for grey in shown)
    assert noted(data, "brought to their scale")
