"""An image without a label file may be full of objects."""

import json

import pytest
from files import put, ships, voc

import sar_nb
from sar_nb.app.survey import survey
from sar_nb.study.params import Params
from sar_nb.study.protocol import Study

SPLITS = ("train", "val", "test")


def names(scenes):
    return {scene.name.rpartition("/")[2] for scene in scenes}


@pytest.fixture
def partly(tmp_path):
    """In each split, image 0 has no label file and image 1 an empty one."""
    root = ships(tmp_path / "data", 4, SPLITS)
    for split in SPLITS:
        (root / f"labels/{split}/{split}0.txt").unlink()
        put(root, f"labels/{split}/{split}1.txt", "")
    return root


def test_an_unlabelled_image_is_no_background_and_is_neither_scored_nor_exported(partly, tmp_path):
    data = sar_nb.load(partly)
    unlabelled = {scene.name for scene in data.unlabelled}
    assert names(data.unlabelled) == {"train0.png", "val0.png", "test0.png"}
    assert survey(data)["images"] == {"labelled": 6, "empty": 3, "unlabelled": 3}
    samples = sar_nb.augment(data, 30)
    study = Study(data, Params.of())
    seen = {sample.scene for each in (samples, study.baseline, study.val, study.tests["real"]) for sample in each}
    assert not seen & unlabelled and "images/train/train1.png" in seen
    assert not list(sar_nb.save(samples, tmp_path / "out").glob("images/*/[tv]*0.png"))


def test_removing_label_files_is_the_same_as_removing_their_images(partly):
    with_images = sar_nb.load(partly)
    for scene in with_images.unlabelled:
        (partly / scene.name).unlink()
    without = sar_nb.load(partly)
    assert (without.key, without.stretch) == (with_images.key, with_images.stretch)


def test_one_parameter_brings_back_the_convention_of_yolo(partly):
    data = sar_nb.load(partly, missing_labels="background")
    assert not data.unlabelled and survey(data)["images"] == {"labelled": 6, "empty": 6, "unlabelled": 0}


def test_voc_and_coco_say_themselves_which_images_are_empty(tmp_path):
    for root in ("voc/JPEGImages", "coco/images"):
        for name in "abc":
            put(tmp_path, f"{root}/train/{name}.png")
    put(tmp_path, "voc/Annotations/a.xml", voc(("ship", 1, 1, 9, 9)))
    put(tmp_path, "voc/Annotations/b.xml", voc())
    images = [{"id": k, "file_name": f"{name}.png", "width": 60, "height": 40} for k, name in enumerate("ab")]
    labels = [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [1, 1, 8, 8]}]
    document = {"images": images, "annotations": labels, "categories": [{"id": 1, "name": "ship"}]}
    put(tmp_path, "coco/annotations/train.json", json.dumps(document))
    for kind in ("voc", "coco"):
        data = sar_nb.load(tmp_path / kind)
        assert names(data.splits["train"]) == {"a.png", "b.png"} and names(data.unlabelled) == {"c.png"}


@pytest.mark.parametrize("format", ["yolo", "voc", "coco", "dota"])
def test_the_empty_images_of_an_export_stay_backgrounds(partly, tmp_path, format):
    again = sar_nb.load(sar_nb.save(sar_nb.augment(partly, 0), tmp_path / "out", format))
    assert survey(again)["images"] == {"labelled": 6, "empty": 3, "unlabelled": 0}
