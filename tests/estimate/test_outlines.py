import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sar_nb.core.regions import label_of
from sar_nb.core.types import Dataset, Label, Scene
from sar_nb.estimate.cutouts import RIM, cutouts
from sar_nb.estimate.outlines import outline_box, outline_chip, shadow_direction
from sar_nb.simulate.speckle import speckle
from sar_nb.simulate.vehicles import simulate_chip, vehicle_parts

CHIP, PARTS = simulate_chip(np.random.default_rng(0), 5, 0.7), vehicle_parts(5, 0.7)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def harbour(*boxes, seed=0, sea=10.0, **facts):
    pixels = sea * speckle(np.random.default_rng(seed), (160, 160))
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 200
    return Scene("harbour.png", pixels, tuple(Label(0, box, **facts) for box in boxes))


def cut(*scenes, held_out=()):
    return cutouts(Dataset(("a", "b"), {"train": scenes, "val": held_out, "test": held_out}))


@pytest.mark.parametrize("gain", [1e-6, 1, 1e4])
@pytest.mark.parametrize("turns", range(4))
def test_a_chip_is_outlined_at_any_scale_and_from_any_side(gain, turns):
    parts, truth = outline_chip(np.rot90(CHIP, turns) * gain), np.rot90(PARTS, turns)
    assert iou(parts > 0, truth > 0) > 0.7 and iou(parts == 1, truth == 1) > 0.55


@pytest.mark.parametrize("zoom", [0.5, 4])
def test_a_chip_is_outlined_at_any_resolution(zoom):
    truth = cv2.resize(PARTS, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    assert iou(outline_chip(cv2.resize(CHIP, None, fx=zoom, fy=zoom)) > 0, truth > 0) > 0.65


def test_no_data_is_not_taken_for_a_shadow():
    chip = CHIP.copy()
    chip[:, 90:] = chip[85:] = np.nan
    assert iou(outline_chip(chip) > 0, PARTS > 0) > 0.7


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_chip_has_no_target(value):
    assert not outline_chip(np.full((40, 40), value, np.float32)).any()


@pytest.mark.parametrize("sea", [0, 10, 50])
def test_a_ship_gets_no_shadow(sea):
    for seed in range(5):
        scene = harbour((60, 70, 100, 82), seed=seed, sea=sea)
        for parts in (outline_chip(scene.pixels), outline_box(scene.pixels, scene.labels[0].box)):
            assert parts.max() == 1 and iou(parts == 1, scene.labels[0].mask(160, 160)) > 0.7


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 999), st.sampled_from([0, 0.3, 1]))
def test_any_array_gets_parts_of_its_shape(rows, columns, seed, holes):
    rng = np.random.default_rng(seed)
    pixels = rng.exponential(1, (rows, columns)).astype(np.float32) ** 2
    pixels[rng.random(pixels.shape) < holes] = np.nan
    (x0, x1), (y0, y1) = np.sort(rng.uniform(0, columns, 2)), np.sort(rng.uniform(0, rows, 2))
    for parts in (outline_chip(pixels), outline_box(pixels, (x0, y0, x1, y1))):
        assert parts.shape == pixels.shape and parts.dtype == np.uint8 and parts.max() <= 2
    for cutout in cut(Scene("noise.png", pixels, (Label(0, (x0, y0, x1, y1)),))):
        assert not (cutout.target & ~Label(0, cutout.label.box).mask(*cutout.pixels.shape)).any()
        assert np.isfinite(cutout.pixels[cutout.target]).all() and cutout.clutter > 0


def test_a_chips_cutout_keeps_its_pixels_its_rim_and_its_clutter():
    chip = Scene("chip.png", CHIP, (label_of(PARTS == 1, 1),), chip=True, parts=PARTS)
    (cutout,) = cut(chip, held_out=(harbour((60, 70, 100, 82)),))
    assert np.array_equal(cutout.pixels[cutout.target], CHIP[PARTS == 1]) and cutout.chip
    assert cutout.clutter == pytest.approx(CHIP[PARTS == 0].mean())
    rows, columns = cutout.pixels.shape
    assert label_of(cutout.target | cutout.shadow, 0).box == (RIM, RIM, columns - RIM, rows - RIM)
    assert cutout.label.box == label_of(cutout.target, 0).box
    assert shadow_direction([cutout])[1] < -0.95


def test_no_neighbour_travels_along_and_the_rim_ends_with_the_image():
    first, _ = found = cut(harbour((5, 70, 45, 82), (20, 85, 60, 97)))
    assert (first.pixels == 200).sum() == 40 * 12 and np.isnan(first.pixels[:, : RIM - 5]).all()
    assert first.label.box == (RIM, RIM, RIM + 40, RIM + 12) and first.label.outline is not None
    assert first.clutter == pytest.approx(10, rel=0.15) and not first.chip
    assert shadow_direction(found) is None and shadow_direction([]) is None


def test_published_shapes_are_kept():
    corners = np.float32([(60, 70), (100, 70), (100, 82), (60, 82)])
    (cutout,) = cut(harbour((60, 70, 100, 82), outline=corners[:3], rotated=corners))
    assert np.array_equal(cutout.label.rotated, corners - (60 - RIM, 70 - RIM))
    assert cutout.target.sum() == pytest.approx(40 * 12 / 2, rel=0.15)


def test_crowds_and_cut_objects_are_left_out_unless_the_class_has_no_other():
    edge = harbour((0, 70, 30, 82))
    assert len(cut(edge)) == len(cut(edge, harbour((60, 70, 100, 82)))) == 1
    assert not cut(harbour((60, 70, 100, 82), crowd=True))


def test_shadows_are_estimated_only_where_the_data_set_has_them():
    vehicle = Scene("field.png", CHIP, (Label(0, label_of(PARTS == 1, 0).box),))
    assert cut(vehicle)[0].shadow.sum() > 0.6 * (PARTS == 2).sum()
    assert not cut(vehicle, *[harbour((60, 70, 100, 82))] * 3)[0].shadow.any()
