import pickle

import numpy as np
import pytest

from sar_nb.simulate.simulator import simulate
from sar_nb.simulate.speckle import speckle
from sar_nb.simulate.terrain import COVERS, FOREST, GRASS, ROAD, WATER
from sar_nb.simulate.vehicles import VEHICLES, simulate_chip, vehicle_parts


@pytest.fixture(scope="module")
def data():
    return simulate()


def test_a_seed_fixes_the_pixels_and_no_image_repeats(data):
    images = [image for split in data.splits.values() for image in split]
    assert len({image.name for image in images}) == len({image.digest for image in images}) == len(images)
    firsts = [split[0].pixels[:, :].tobytes() for split in (*data.splits.values(), simulate(1).splits["train"])]
    assert len(set(firsts)) == 4
    lazy = data.splits["train"][-1].pixels
    assert np.array_equal(lazy.draw(*lazy.arguments)[0], lazy[:, :])


def test_it_pickles_small_and_its_pixels_cannot_be_changed(data):
    pixels = data.splits["train"][-1].pixels[:, :]
    assert len(pickle.dumps(data)) < 400_000
    assert pixels.dtype == np.float32 and pixels.max() <= data.stretch.ceiling and not pixels.flags.writeable


def test_each_chips_box_is_its_targets_and_its_shadow_falls_upward(data):
    for chip in data.splits["val"][:100]:
        (label,), parts = chip.labels, chip.parts[:, :]
        rows, columns = np.nonzero(parts == 1)
        assert label.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        assert np.nonzero(parts == 2)[0].mean() < rows.mean()
        assert chip.name.split("/")[2] == data.classes[label.category]


def test_scenes_hold_all_eight_covers_at_their_levels(data):
    scenes = [scene for scene in data.splits["train"] if not scene.chip]
    pixels, cover = np.stack([s.pixels[:, :] for s in scenes]), np.stack([s.cover[:, :] for s in scenes])
    assert set(np.unique(cover)) == set(range(len(COVERS)))
    assert pixels[cover == WATER].mean() < pixels[cover == ROAD].mean() < 0.5 * pixels[cover == GRASS].mean()
    assert pixels[cover == FOREST].std() > 1.3 * pixels[cover == GRASS].std()


@pytest.mark.parametrize("shape", [2, 8])
def test_speckle_has_the_moments_of_a_k_distribution(shape):
    """The second moment is 2 (1 + 1 / shape), less what the point spread function averages away."""
    intensity = speckle(np.random.default_rng(0), (512, 512), shape).astype(float) ** 2
    assert 0.4 / shape < (intensity**2).mean() / intensity.mean() ** 2 / 2 - 1 < 1 / shape


def test_classes_can_be_told_apart_at_a_known_aspect():
    rng = np.random.default_rng(0)
    first, second = (
        np.array([np.sqrt(simulate_chip(rng, k, 1.0))[20:90, 35:95].ravel() for k in range(len(VEHICLES))])
        for _ in range(2)
    )
    assert (np.corrcoef(first, second)[:10, 10:].argmax(1) == np.arange(10)).sum() >= 7  # chance is 1
    assert (vehicle_parts(3, 0.0) != vehicle_parts(3, 1.0)).any()
