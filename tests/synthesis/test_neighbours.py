"""No part of an object goes without a box, and no box is of a mere part."""

import numpy as np
import pytest
from files import ships, speckle

import sar_nb
from sar_nb.core.types import Dataset, Label, Scene
from sar_nb.core.windows import Window
from sar_nb.estimate.cutouts import cutouts
from sar_nb.synthesis.library import Library

LONE = Label(0, (150, 150, 190, 162))


def quay(*labels):
    """A dark sea with one lone ship and these others."""
    pixels = speckle(0, (256, 256), level=8).astype(np.float32)
    for label in (LONE, *labels):
        pixels[label.mask(256, 256)] = 220
    scene = Scene("quay.png", pixels, (LONE, *labels))
    return Dataset(("ship", "harbour"), {"train": (scene,), "val": (), "test": ()})


def test_a_cut_out_brings_nothing_of_a_moored_neighbour():
    found = cutouts(quay(Label(0, (40, 40, 80, 52)), Label(0, (40, 53, 80, 65))))
    assert len(found) == 3
    for cutout in found:
        assert not (cutout.pixels[~Label(0, cutout.label.box).mask(*cutout.pixels.shape)] > 200).any()


@pytest.mark.parametrize("outer", [Label(0, (30, 30, 110, 90), crowd=True), Label(0, (30, 30, 110, 90))])
def test_an_object_within_another_or_in_a_crowd_is_not_cut_out(outer):
    found = cutouts(quay(outer, Label(0, (50, 50, 80, 60))))
    by_width = {cutout.label.box[2] - cutout.label.box[0]: cutout for cutout in found}
    assert set(by_width) == ({40} if outer.crowd else {40, 80})
    if not outer.crowd:
        assert (
            np.isnan(by_width[80].pixels[Label(0, by_width[80].label.box).mask(*by_width[80].pixels.shape)]).sum()
            == 300
        )


@pytest.mark.parametrize(("width", "labelled"), [(156, False), (180, True)])
def test_a_sliver_at_a_views_edge_has_neither_a_box_nor_pixels(width, labelled):
    view = Library(quay()).background(0).window(Window(0, 0, width, 256), min_visible=0.5)
    assert bool(view.labels) == bool((view.pixels > 200).any()) == labelled


def test_streamed_views_label_no_sliver(tmp_path):
    stream = sar_nb.Stream(sar_nb.load(ships(tmp_path, 4)), side=64, without="zoom,turn")
    boxes = np.concatenate([stream[index][1]["boxes"] for index in range(150)])
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).min() > 0.3 * 30 * 10


def test_upright_labels_give_upright_rotated_boxes_for_pasted_objects_too(tmp_path):
    export = sar_nb.save(sar_nb.augment(ships(tmp_path / "data", 4), 10), tmp_path / "out", "yolo-obb")
    rows = [line.split()[1:] for path in export.glob("labels/train/*") for line in path.read_text().splitlines()]
    corners = np.float32(rows).reshape(-1, 4, 2)
    sides = abs(corners - np.roll(corners, 1, axis=1))
    assert len(rows) > 20 and sides.min(2).max() < 1e-4
