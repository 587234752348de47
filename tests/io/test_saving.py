import errno
import json
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from files import chip, one_image, phoenix, put, put_tiff, speckle, tree
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sar_nb.core.errors import InputError
from sar_nb.core.machine import Machine
from sar_nb.core.regions import bounds
from sar_nb.core.sequences import Samples, measured
from sar_nb.core.types import SPLITS, Dataset, Label, Scene
from sar_nb.estimate.loading import load
from sar_nb.io import encoding, saving
from sar_nb.io.saving import save
from sar_nb.synthesis.constraints import semantic_layout
from sar_nb.synthesis.library import Library

FORMATS = ("yolo", "coco", "voc", "dota", "yolo-obb")
ODD_NAMES = ("<b>&", "=1+1", "no", "1", "a/b", "../up", "oil tank", "数据")


def dataset(labels, classes=ODD_NAMES):
    scenes = {
        split: (Scene(f"{split}/a.png", speckle(k).astype(np.float32), tuple(labels)),)
        for k, split in enumerate(SPLITS)
    }
    return Dataset(classes, scenes)


def repeated(data, count=2):
    return replace(measured(data, data.splits["train"]), indices=[0] * count)


PLAIN = dataset([Label(k, (5 * k, 3, 5 * k + 4, 9.5)) for k in range(len(ODD_NAMES))])


@st.composite
def shaped_labels(draw):
    x, y = draw(st.integers(48, 190)) / 4, draw(st.integers(48, 110)) / 4
    a, b, c = (draw(st.integers(1, 20)) / 4 for _ in range(3))
    rotated = np.float32([(x - a, y - b), (x + c, y - a), (x + a, y + b), (x - c, y + a)])
    outline = np.insert(rotated, 1, (x, y), axis=0)
    return Label(draw(st.integers(0, len(ODD_NAMES) - 1)), bounds(rotated), outline, rotated)


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=15)
@given(labels=st.lists(shaped_labels(), max_size=5, unique_by=lambda label: label.box))
def test_round_trip(format, labels):
    data = dataset(labels)
    with tempfile.TemporaryDirectory() as folder:
        again = load(save(repeated(data), folder, format))
        assert again.classes == ODD_NAMES and not again.problems
        assert [len(again.splits[split]) for split in SPLITS] == [3, 1, 1]
        for split, scene in [(name, each) for name in SPLITS for each in again.splits[name]]:
            assert np.array_equal(scene.pixels[:, :], data.splits[split][0].pixels)
            for read, label in zip(scene.labels, labels, strict=True):
                assert read.category == label.category and np.allclose(read.box, label.box, atol=1e-3)
                assert format == "yolo" or np.allclose(read.rotated, label.rotated, atol=1e-3)
                assert format not in ("coco", "voc") or np.array_equal(read.outline, label.outline)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_speaks_for_itself_and_no_class_becomes_a_path(tmp_path, format):
    out = save(repeated(PLAIN), tmp_path / "out", format)
    assert not any(word in name for name in tree(tmp_path) for word in ("a/b", "up", "<b>"))
    (out / "sar_nb.json").unlink()
    again = load(out)
    assert [again.classes[label.category] for label in again.splits["test"][0].labels] == list(ODD_NAMES)


def test_perfect_predictions_on_a_coco_export_score_one(tmp_path):
    crowded = dataset([*PLAIN.splits["train"][0].labels, Label(0, (0, 20, 60, 40), crowd=True)])
    truth = COCO(save(repeated(crowded), tmp_path, "coco") / "annotations/train.json")
    found = [{**each, "score": 1.0} for each in truth.dataset["annotations"] if not each["iscrowd"]]
    scores = COCOeval(truth, truth.loadRes(found), "bbox")
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1) and len(truth.anns) == 27


@pytest.mark.parametrize("format", ["yolo", "yolo-obb"])
def test_ultralytics_reads_a_moved_export_from_anywhere(tmp_path, monkeypatch, format):
    from sar_nb.detect.yolo import quiet_ultralytics

    quiet_ultralytics()
    from ultralytics.data import YOLODataset, utils

    outside = np.float32([(-4, 10), (6, 0), (16, 10), (6, 20)])
    data = dataset([*PLAIN.splits["train"][0].labels, Label(2, (0, 0, 16, 20), rotated=outside)])
    moved = save(repeated(data), tmp_path / "out", format).rename(tmp_path / "moved")
    monkeypatch.chdir(put(tmp_path, "elsewhere/file", "").parent)
    monkeypatch.setattr(utils, "check_font", lambda *_: None)
    found = utils.check_det_dataset("../moved/data.yaml", autodownload=False)
    assert Path(found["train"]) == moved / "images/train" and tuple(found["names"].values()) == ODD_NAMES
    labels = YOLODataset(found["train"], data=found, task="obb" if "obb" in format else "detect").labels
    assert [len(image["cls"]) for image in labels] == [9, 9, 9]


def test_without_a_val_split_ultralytics_is_not_pointed_at_test(tmp_path):
    out = save(repeated(replace(PLAIN, splits={**PLAIN.splits, "val": ()})), tmp_path)
    assert yaml.safe_load((out / "data.yaml").read_text("utf-8"))["val"] == "images/train"
    assert [len(scenes) for scenes in load(out).splits.values()] == [3, 0, 1]


@pytest.mark.parametrize(("pixels", "error"), [("8-bit", 0.1), ("16-bit", 1e-3), ("float", 0)])
@pytest.mark.parametrize("huge", [False, True])
def test_deep_data_comes_back_as_amplitude(tmp_path, monkeypatch, pixels, error, huge):
    monkeypatch.setattr(encoding, "MAX_PNG_PIXELS", 100 if huge else 10**6)
    put_tiff(
        tmp_path, "data/images/train/a.tif", np.pad(20 * np.log10(chip(scale=0.01) + 0.002), 8, constant_values=np.nan)
    )
    put(tmp_path, "data/labels/train/a.txt", "0 0.5 0.5 0.25 0.15")
    data = load(tmp_path / "data")
    again = load(save(repeated(data, 1), tmp_path / "out", "coco", pixels))
    assert again.stretch == replace(data.stretch, clipped=pixels == "8-bit")
    for scene in again.splits["train"]:
        assert np.allclose(scene.pixels[:, :], data.splits["train"][0].pixels[:, :], rtol=error, atol=0, equal_nan=True)


def test_sixteen_bit_values_are_exported_as_they_are(tmp_path):
    values = speckle().astype(np.uint16) * 200 + 1
    again = load(save(repeated(load(one_image(tmp_path / "data", values))), tmp_path / "out", "coco", "16-bit"))
    assert all(np.array_equal(scene.pixels.file[:, :], values) for scene in again.splits["train"])


def test_chips_on_another_scale_stay_visible_and_keep_names_apart(tmp_path):
    for seed, name in enumerate(("tank/HB1.000", "truck/HB1.000")):
        put(tmp_path, f"data/chips/train/{name}", phoenix(chip(seed, 0.03)))
    put(tmp_path, "data/scenes/train/sample_000000.png")
    again = load(save(repeated(load(tmp_path / "data"), 1), tmp_path / "out"))
    medians = [np.median(scene.pixels[:, :]) for scene in again.splits["train"] if scene.name.count("HB1")]
    assert len(again.splits["train"]) == 4 and medians == [pytest.approx(60, abs=4)] * 2


def test_originals_are_copies_and_provenance_names_the_samples(tmp_path):
    put(tmp_path, "data/images/train/a.JPG")
    put(tmp_path, "data/labels/train/a.txt", "0 0.5 0.5 0.2 0.2")
    out = save(repeated(load(tmp_path / "data")), tmp_path / "out")
    copy, original = out / "images/train/a.jpg", tmp_path / "data/images/train/a.JPG"
    assert copy.read_bytes() == original.read_bytes() and not copy.samefile(original)
    lines = [json.loads(line) for line in (out / "provenance.jsonl").read_text().splitlines()]
    assert [(line["scene"], (out / line["image"]).exists()) for line in lines] == [("images/train/a.JPG", True)] * 2


def test_workers_do_not_change_a_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_SMALL_JOB", 0)
    samples = measured(PLAIN, [PLAIN.splits[split][0] for split in SPLITS * 40])
    one, two = (tree(save(samples, tmp_path / str(n), "coco", machine=Machine(workers=n))) for n in (1, 2))
    assert one == two


def test_saving_again_replaces_ours_and_spares_the_users(tmp_path):
    out, added = (
        tmp_path / "out",
        {"notes.txt": b"1", "images/train/mine.png": b"2", "labels/train/sample_000009.txt": b"3"},
    )
    save(repeated(PLAIN, 5), out)
    for name, content in added.items():
        put(out, name, content)
    assert tree(save(repeated(PLAIN), out, "coco")) == tree(save(repeated(PLAIN), tmp_path / "fresh", "coco")) | added
    before = tree(out)
    with pytest.raises(InputError, match="sample_000009.txt"):
        save(repeated(PLAIN, 10), out)
    assert tree(out) == before


@pytest.mark.parametrize("out", ["data", "data/out", ".", "foreign", "forged"])
def test_the_data_and_foreign_folders_are_never_written_to(tmp_path, out):
    data = load(one_image(tmp_path / "data"))
    put(tmp_path, "foreign/thesis.tex", "years of work")
    put(tmp_path, "forged/sar_nb.json", {"numbered": [], "files": ["../foreign/thesis.tex"]})
    before = tree(tmp_path)
    with pytest.raises(InputError):
        save(repeated(data), tmp_path / out)
    assert {name: content for name, content in tree(tmp_path).items() if not name.endswith(".lock")} == before


def _full_at(samples, last, index):
    if index == last:
        raise OSError(errno.ENOSPC, "No space left on device")
    return samples[index]


def test_a_full_disk_leaves_the_last_export_whole(tmp_path):
    before = tree(save(repeated(PLAIN), tmp_path))
    with pytest.raises(OSError, match="No space"):
        save(Samples(PLAIN, partial(_full_at, repeated(PLAIN, 9), 7), range(9)), tmp_path, "voc")
    assert tree(tmp_path) == before


@pytest.mark.parametrize("fresh", [False, True])
def test_a_save_stopped_at_any_rename_is_not_taken_for_finished_and_is_finished_by_the_next(
    tmp_path, monkeypatch, fresh
):
    expected, rename = tree(save(repeated(PLAIN), tmp_path / "expected")), Path.replace
    for stop in range(len(expected)):
        out, left = tmp_path / str(stop), [None] * stop
        before = None if fresh else load(save(repeated(PLAIN, 4), out, "voc")).key
        with monkeypatch.context() as patch, pytest.raises(IndexError):
            patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # a killed process clears nothing away
            patch.setattr(Path, "replace", lambda path, to, left=left: (left.pop(), rename(path, to)))
            save(repeated(PLAIN), out)
        try:
            assert load(out).key == before
        except InputError as error:
            assert "interrupted" in str(error) or fresh
        assert tree(save(repeated(PLAIN), out)) == expected


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(InputError, match="format.*yolo-obb"):
        save(repeated(PLAIN), tmp_path, "kitti")
    with pytest.raises(InputError, match="not a list"):
        save(list(repeated(PLAIN)), tmp_path)


def test_a_period_changes_the_order_of_work_and_not_a_byte(tmp_path):
    plain, made = measured(PLAIN, [PLAIN.splits[split][0] for split in SPLITS * 60]), []
    periodic = replace(plain, make=lambda index: made.append(index) or plain[index], period=120)
    assert tree(save(periodic, tmp_path / "a", "coco")) == tree(save(plain, tmp_path / "b", "coco"))
    assert made[48:52] == [48, 49, 120, 121]


SHIP = np.int32([(100, 100), (130, 120), (124, 129), (94, 109)])


def harbour(root, border=0, fill=0):
    """A DOTA data set of one float scene with one slanted ship, within a border."""
    pixels = np.random.default_rng(0).rayleigh(0.05, (224, 224)).astype(np.float32)
    put_tiff(root, "images/train/a.tif", np.pad(cv2.fillPoly(pixels, [SHIP], 1.0), border, constant_values=fill))
    put(root, "labelTxt/train/a.txt", " ".join(map(str, (SHIP + border).flat)) + " ship 0")
    return load(root)


@pytest.mark.parametrize("format", ["dota", "yolo-obb", "coco"])
def test_rotated_boxes_and_outlines_survive_pasting_and_export(tmp_path, format):
    samples = semantic_layout(Library(harbour(tmp_path / "data")), 4, 0)
    scenes = load(save(samples, tmp_path / "out", format)).splits["train"]
    pasted = [
        (scene, label) for scene in scenes for label in scene.labels[1:] if min(label.box) > 1 and max(label.box) < 223
    ]
    assert len(pasted) >= 3
    for scene, label in pasted:
        shape = label.outline if format == "coco" else label.rotated
        assert 0.9 * cv2.contourArea(SHIP) < cv2.contourArea(shape) < 0.6 * np.ptp(SHIP, axis=0).prod()
        assert np.median(scene.pixels[:, :][Label(0, label.box, shape).mask(224, 224)]) > 0.5


@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_border_gets_no_object_and_leaves_the_gain(tmp_path, fill):
    plain, framed = (semantic_layout(Library(harbour(tmp_path / str(n), n, fill)), 8, 0) for n in (0, 100))
    gains = [np.median([paste.gain for sample in samples for paste in sample.pastes]) for samples in (plain, framed)]
    assert gains[1] == pytest.approx(gains[0], rel=0.03)
    for sample in framed:
        assert np.isnan(sample.image).sum() == 424**2 - 224**2
        assert sample.boxes.min() >= 100 and sample.boxes.max() <= 324
