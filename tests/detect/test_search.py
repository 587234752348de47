"""Seams, flips, no-data, and scenes that are unlike the training images."""

import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import torch
from blobs import blob_detector, sea_with
from files import put, put_tiff
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_geom

import sar_nb
from sar_nb.app.detecting import detect_into
from sar_nb.detect.matching import Imagery
from sar_nb.detect.search import Candidates, fused
from sar_nb.detect.settings import Searching

SHIPS = [(40, 30, 80, 42), (150, 100, 162, 160)]
GRID = rasterio.Affine.translation(500_000, 6_000_000) @ rasterio.Affine.rotation(20) @ rasterio.Affine.scale(10, -10)


def same(found, boxes, within=1.5):
    return len(found.boxes) == len(boxes) and np.abs(found.boxes[:, None] - boxes).max(2).min(0).max() <= within


@settings(max_examples=15)
@given(st.integers(500, 1100), st.integers(500, 1100), st.integers(8, 500), st.integers(8, 500))
def test_an_object_of_any_size_on_a_seam_is_found_once_and_whole(x, y, width, height):
    box = (x, y, x + width, y + height)
    assert same(blob_detector().detect(sea_with([box], (1800, 1800))), [box])


@pytest.mark.parametrize(("scale", "zooms"), [(1.0, ()), (0.5, ()), (2.0, (1.25, 0.7))])
def test_second_looks_agree_with_the_first(scale, zooms):
    detector = blob_detector(scale=scale, zooms=zooms, votes=True, flips=((-1, 1), (1, -1), (-1, -1)))
    found = detector.detect(sea_with(SHIPS))
    assert same(found, SHIPS, 0.6) and found.scores.min() > 0.99


def test_votes_that_move_two_boxes_onto_one_object_leave_one():
    boxes = torch.tensor([[0.0, 0, 10, 20], [0, 0, 10, 32], [0, 0, 10, 45]])
    found = fused([Candidates(boxes, torch.tensor([0.9, 0.89, 0.1]), torch.zeros(3, dtype=int))], votes=True)
    assert len(found.boxes) == 1


def test_a_flipped_look_keeps_the_labels_offset():
    detector = blob_detector(votes=True, flips=((-1, -1),), offset=(1.0, 0.0))
    assert same(detector.detect(sea_with(SHIPS)), np.add(SHIPS, (1, 0, 1, 0)), 0.01)


def test_tiles_without_data_are_not_searched():
    scene = np.full((1000, 5000), np.nan, np.float32)
    scene[:200, :300] = sea_with(SHIPS)
    detector, calls = blob_detector(), []
    detector.network.register_forward_hook(lambda *_: calls.append(1))
    assert same(detector.detect(scene), SHIPS) and len(calls) == 1
    assert len(detector.detect(np.full((50, 50), np.nan, np.float32)).boxes) == 0


STORED = {
    "calibrated": (lambda grey: grey / 700, None),
    "16 bits": (lambda grey: (grey * 40).astype(np.uint16), None),
    "dim": (lambda grey: (grey / 4).astype(np.uint8), None),
    "decibels": (lambda grey: 20 * np.log10(grey / 700), None),
    "power": (lambda grey: (grey / 700) ** 2, "power"),
}


@pytest.mark.parametrize("kind", STORED)
def test_another_unit_or_brightness_gives_the_same_objects(kind, tmp_path, caplog):
    store, unit = STORED[kind]
    found = blob_detector().detect(put_tiff(tmp_path, "scene.tif", store(sea_with(SHIPS)), unit))
    assert same(found, SHIPS) and "multiplied by" in caplog.text


def test_a_scene_like_the_training_images_is_left_alone_and_an_empty_one_is_explained(caplog):
    assert same(blob_detector().detect(sea_with(SHIPS)), SHIPS) and not caplog.text
    assert len(blob_detector().detect(sea_with([])).boxes) == 0
    assert "Nothing was found" in caplog.text and "`zoom`" in caplog.text


def test_another_pixel_spacing_is_resampled(tmp_path):
    detector, shapes = blob_detector(Imagery((15, 25, 40), (5, 5))), []
    detector.network.register_forward_hook(lambda _, images, __: shapes.append(images[0].shape[2:]))
    scene = put_tiff(tmp_path, "scene.tif", sea_with(SHIPS), crs="EPSG:32632", transform=GRID)
    assert same(detector.detect(scene), SHIPS) and shapes == [(448, 640)]
    with pytest.raises(sar_nb.InputError, match="pixel spacing of 100 m"):
        detector.detect(scene, spacing=100)


def bent_gcps():
    places = [(row, column) for row in range(0, 201, 50) for column in range(0, 301, 50)]
    return [GroundControlPoint(r, c, 8 + 1.5e-4 * c + 5e-8 * r * c, 54 - 9e-5 * r + 2e-5 * c) for r, c in places]


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg"])
@pytest.mark.parametrize("place", [{"crs": "EPSG:32632", "transform": GRID}, {"crs": "EPSG:4326", "gcps": bent_gcps()}])
def test_gdal_puts_the_polygons_on_the_objects(place, suffix, tmp_path):
    scene = put_tiff(tmp_path, "scene.tif", sea_with(SHIPS), **place)
    out = blob_detector().detect(scene).save(tmp_path / f"ships{suffix}")
    meta, _, shapes, columns = pyogrio.raw.read(out)
    values = dict(zip(meta["fields"], columns))
    assert meta["crs"] == "EPSG:4326" and list(values["class"]) == ["=ship"] * 2
    assert sorted(values["length_m"]) == pytest.approx([400, 600], rel=0.1)
    rings = [np.frombuffer(shape[13:], "<f8").reshape(-1, 2).tolist() for shape in shapes]
    with rasterio.open(scene) as tiff, WarpedVRT(tiff, crs="EPSG:3857") as warped:
        polygons = [
            transform_geom("EPSG:4326", warped.crs, {"type": "Polygon", "coordinates": [ring]}) for ring in rings
        ]
        inside = rasterize(polygons, warped.shape, transform=warped.transform) > 0
        bright = warped.read(1) > 150
    assert (inside & bright).sum() > 0.9 * (inside | bright).sum()


def test_a_boxs_corner_is_a_pixels_corner(tmp_path):
    grid = rasterio.Affine(0.001, 0, 8, 0, -0.001, 54)
    scene = put_tiff(tmp_path, "scene.tif", sea_with(SHIPS[:1]), crs="EPSG:4326", transform=grid)
    (feature,) = blob_detector().detect(scene).features()
    assert feature.polygon[0].tolist() == pytest.approx([8.04, 53.97], abs=1e-7)


def test_a_ship_on_the_date_line_keeps_its_size(tmp_path):
    gcps = [GroundControlPoint(r, c, (359.994 + 1e-4 * c) % 360 - 180, -1e-4 * r) for r in (0, 200) for c in (0, 300)]
    found = blob_detector().detect(put_tiff(tmp_path, "scene.tif", sea_with(SHIPS[:1]), crs="EPSG:4326", gcps=gcps))
    (row,) = pd.read_csv(found.save(tmp_path / "ships.csv")).to_dict("records")
    assert abs(row["longitude"]) == pytest.approx(180, abs=1e-4) and row["length_m"] == pytest.approx(445, rel=0.05)


def detect(root, out, format=None, replace=False):
    return detect_into(root / out, blob_detector(), [root / "scenes"], Searching(), format, replace)


def test_a_folder_without_georeferencing_gets_a_table_or_labels_and_no_map(tmp_path):
    put(tmp_path, "scenes/a.png", sea_with(SHIPS).astype(np.uint8))
    put_tiff(tmp_path, "scenes/deep/b.tif", sea_with(SHIPS[:1]) / 700)
    with pytest.raises(sar_nb.InputError, match="a.png and 1 more have no georeferencing"):
        detect(tmp_path, "ships.geojson")
    detect(tmp_path, "ships.csv")
    table = pd.read_csv(tmp_path / "ships.csv")
    assert list(table.image) == ["a.png", "a.png", "deep/b.tif"] and set(table["class"]) == {"'=ship"}
    detect(tmp_path, "labels", "coco")
    first, second = sar_nb.load(tmp_path / "labels").splits["train"]
    assert sorted(label.box for label in first.labels) == SHIPS and second.pixels[:, :].max() > 200
    for out, format in (("ships.csv", None), ("labels", "coco")):
        with pytest.raises(sar_nb.InputError, match="exists already"):
            detect(tmp_path, out, format)


def test_an_empty_result_is_a_valid_file(tmp_path):
    put_tiff(tmp_path, "scenes/calm.tif", sea_with([]), crs="EPSG:32632", transform=GRID)
    for name in ("none.geojson", "none.gpkg", "none.csv"):
        detect(tmp_path, name)
    assert json.loads((tmp_path / "none.geojson").read_text())["features"] == []
    assert pyogrio.read_info(tmp_path / "none.gpkg")["features"] == len(pd.read_csv(tmp_path / "none.csv")) == 0


def test_a_result_unpacks_and_shows_itself():
    for shape in ((200, 300), (300, 2500)):
        found = blob_detector().detect(sea_with(SHIPS, shape))
        boxes, _, _ = found
        assert len(boxes) == 2 and found._repr_png_().startswith(b"\x89PNG")
