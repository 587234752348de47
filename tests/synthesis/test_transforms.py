"""The physics that each transform must keep."""

import numpy as np
import pytest

from sar_nb import Recipe
from sar_nb.core.types import Label
from sar_nb.core.warps import warp_image, warp_label
from sar_nb.simulate.simulator import simulate
from sar_nb.synthesis.blending import blend
from sar_nb.synthesis.library import Library
from sar_nb.synthesis.synthesizer import Synthesizer
from sar_nb.synthesis.transforms.geometry import ObjectMirror, Rotate
from sar_nb.synthesis.transforms.scattering import Fading, respeckled

LIBRARY = Library(simulate(chips=(3, 1, 1), scenes=(2, 1, 1)))


def looks(transform):
    synthesizer, rng = Synthesizer(Recipe([transform]), LIBRARY), np.random.default_rng(0)
    return [(cutout, synthesizer.look(cutout, rng)) for cutout in 4 * LIBRARY.cutouts]


def shadow_degrees(cutout):
    """From straight up."""
    down, across = np.argwhere(cutout.shadow).mean(0) - np.argwhere(cutout.target).mean(0)
    return np.degrees(np.arctan2(across, -down))


def test_a_mirrored_shadow_falls_the_same_way():
    pairs = [(shadow_degrees(before), shadow_degrees(after)) for before, after in looks(ObjectMirror(probability=1))]
    assert np.abs(np.sum(pairs, axis=1)).mean() < 2


def test_a_turned_vehicles_shadow_turns_much_less():
    turns = [abs(shadow_degrees(after) - shadow_degrees(before)) for before, after in looks(Rotate(degrees=40))]
    assert np.mean(turns) < 14  # the mean turn is 20°


def test_a_probability_is_the_share_that_changes():
    changed = [not np.array_equal(a.pixels, b.pixels, equal_nan=True) for a, b in looks(Fading(probability=0.2))]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.1)


def test_new_speckle_keeps_the_power_and_a_blend_keeps_the_contrast():
    first, second = np.random.default_rng(0).rayleigh(50, (2, 128, 128)).astype(np.float32)
    assert np.mean(respeckled(first, 0.8, np.random.default_rng(1)) ** 2) == pytest.approx(np.mean(first**2), rel=0.1)
    assert blend(first, second, np.full_like(first, 0.5), first.mean()).std() == pytest.approx(first.std(), rel=0.03)


@pytest.mark.parametrize("linear", [np.diag([-1.0, 1]), np.diag([1.0, -1]), 2 * np.eye(2)])
def test_a_warped_box_stays_on_its_pixels(linear):
    label, warp = Label(0, (3, 2, 7, 5)), np.column_stack([linear, 16 * (np.diag(linear) < 0)])
    image = warp_image(label.mask(16, 16).astype(np.float32), warp, 16, 16)
    assert np.array_equal(image > 0.5, warp_label(label, warp).mask(16, 16))
