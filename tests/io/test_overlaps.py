"""Held-out pixels stay out of training, whatever the files are called."""

import hashlib
import shutil

import cv2
import numpy as np
import pytest
from files import noted, put, ships

import sar_nb
from sar_nb.io import overlaps
from sar_nb.io.overlaps import find_overlaps
from sar_nb.io.splitting import with_held_out


def sea(seed, shape=(400, 400)):
    """Speckle with a grain of about two pixels, as a sensor gives it."""
    parts = np.random.default_rng(seed).normal(0, 90, (2, *shape)).astype(np.float32)
    return np.hypot(*(cv2.GaussianBlur(part, (0, 0), 0.7) for part in parts)).clip(1, 255).round()


def as_jpeg(pixels):
    saved = cv2.imencode(".jpg", pixels.astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 75))[1]
    return cv2.imdecode(saved, 0).astype(np.float32)


CHANGES = {
    "shifted": lambda pixels: pixels,
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "dimmed": lambda pixels: (0.6 * pixels).round(),
    "jpeg": as_jpeg,
    "all": lambda pixels: as_jpeg(1.3 * np.flipud(pixels)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_shifted_crop_is_found_however_it_was_saved(change):
    scene = sea(0)
    other = np.ascontiguousarray(CHANGES[change](scene[101:357, 77:333]))
    assert find_overlaps([scene[:256, :256], sea(1, (256, 256)), other]) == [(0, 2)]


def test_a_common_logo_or_border_is_no_overlap():
    images = [sea(seed, (256, 256)) for seed in range(6)]
    for image in images:
        image[:, :40] = 0
        image[:] = cv2.putText(image.astype(np.uint8), "SAR 2020", (50, 120), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 255, 3)
    assert find_overlaps(images) == []


def tile(root, name, pixels):
    put(root, f"images/{name}.png", pixels.astype(np.uint8))
    put(root, f"labels/{name}.txt", "0 0.5 0.5 0.1 0.1")


def test_without_splits_overlapping_tiles_with_hashed_names_stay_together(tmp_path):
    sources = {}
    for seed in range(8):
        for x in (0, 70, 140):
            name = hashlib.sha256(f"{seed} {x}".encode()).hexdigest()[:12]
            tile(tmp_path, name, sea(seed)[:200, x : x + 200])
            sources[f"images/{name}.png"] = seed
    data = sar_nb.load(tmp_path)
    held = [{sources[scene.name] for scene in scenes} for scenes in data.splits.values()]
    assert [len(each) for each in held] == [6, 1, 1] and sum(map(len, data.splits.values())) == 24


def test_different_products_are_different_sources(tmp_path):
    for day in range(10, 20):
        tile(tmp_path, f"S1A_202001{day}_054512", sea(day, (64, 64)))
    assert all(sar_nb.load(tmp_path).splits.values())


def test_with_given_splits_the_training_image_goes_and_the_pair_is_named(tmp_path):
    tile(tmp_path, "train/leaky", sea(0)[:256, :256])
    tile(tmp_path, "train/clean", sea(1)[:256, :256])
    tile(tmp_path, "test/held", sea(0)[120:376, 90:346])
    data = sar_nb.load(tmp_path)
    assert [scene.name for scene in data.splits["train"]] == ["images/train/clean.png"]
    assert noted(data, "leaky.png", "overlaps", "held.png") and len(data.splits["test"]) == 1


def test_the_search_is_not_repeated_until_a_pixel_changes(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setenv("SAR_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(overlaps, "LEAST_CACHED_PIXELS", 0)
    monkeypatch.setattr(overlaps, "find_overlaps", lambda images: searches.append(0) or find_overlaps(images))
    tile(tmp_path / "data", "train/a", sea(0)[:256, :256])
    for seed, expected in ((0, (1, 1)), (0, (1, 1)), (1, (0, 2))):
        tile(tmp_path / "data", "train/b", sea(seed)[100:356, 100:356])
        assert (len(sar_nb.load(tmp_path / "data").overlaps), len(searches)) == expected


def test_samples_of_an_earlier_export_are_never_held_out_and_leak_nothing(tmp_path):
    samples = sar_nb.augment(ships(tmp_path / "data", 12), 60, max_objects=1)
    data = with_held_out(sar_nb.load(sar_nb.save(samples, tmp_path / "export")))
    held = {scene.name.rpartition("/")[2] for split in ("val", "test") for scene in data.splits[split]}
    kept = [int(scene.name[-10:-4]) for scene in data.splits["train"] if "sample_" in scene.name]
    sources = {name.rpartition("/")[2] for number in kept for name in samples[number].sources}
    assert held and kept and not any(name.startswith("sample_") for name in held) and not held & sources


def test_a_sample_that_was_moved_to_the_test_split_is_not_scored(tmp_path):
    export = sar_nb.save(sar_nb.augment(ships(tmp_path / "data", 3, ("train", "test")), 2), tmp_path / "export")
    for kind, suffix in (("images", "png"), ("labels", "txt")):
        shutil.move(export / kind / f"train/sample_000000.{suffix}", export / kind / "test")
    data = sar_nb.load(export)
    assert len(data.splits["test"]) == 3 and noted(data, "never scored")


def test_the_leaks_of_ssdd_are_found(real_data):
    data = sar_nb.load(real_data / "ssdd")
    held = {scene.name: split for split in ("val", "test") for scene in data.splits[split]}
    pairs = [*data.overlaps, *(pair[::-1] for pair in data.overlaps)]
    leaky = {one for one, other in pairs if held.get(one) == "test" and held.get(other) != "test"}
    assert 190 <= len(leaky) <= 215
    assert not [pair for pair in pairs if pair[0] in held and pair[1] in {s.name for s in data.splits["train"]}]
