import json
import os
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
from files import chip, noted, objects, one_image, put, put_tiff, speckle

from sar_nb.app.pictures.sheet import contact_sheet
from sar_nb.app.survey import describe, survey
from sar_nb.core.errors import InputError
from sar_nb.core.types import Scene
from sar_nb.estimate.loading import load
from sar_nb.io.budget import within_budget
from sar_nb.io.settings import Budget, Reading
from sar_nb.io.splitting import source


def split_of(data):
    return {scene.name: split for split, scenes in data.splits.items() for scene in scenes}


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    """Two classes of ten chips and seven scenes, without splits. Each chip has a contrast of its own."""
    root = tmp_path_factory.mktemp("chips")
    for number in range(20):
        pixels = chip(number)
        pixels[26:38, 22:42] *= 1 + number
        put_tiff(root, f"chips/{('tank', 'truck')[number % 2]}/{number}.tif", pixels)
    for number in range(7):
        put_tiff(root, f"scenes/{number}.tif", speckle(number) / np.float32(40))
    return load(root)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scene000_x0220_y1181.png", "scene000"),
        ("P0001_0_800_7200_8000.jpg", "P0001"),
        ("P0001__1__0___824.png", "P0001"),
        ("scene_07_0_512.png", "scene_07"),
        ("harbour_tile7.png", "harbour"),
        ("000012_jpg.rf.0a1b2c.jpg", "000012"),
        ("harbour_512_1024.png", "harbour"),
        ("S1A_20200101_054512.png", "S1A_20200101_054512"),
        ("img_0042.png", "img_0042"),
        ("tile_3.png", "tile_3"),
    ],
)
def test_the_source_of_a_tile(name, expected):
    assert source(Scene(name, np.zeros((1, 1)))) == expected


def test_without_splits_tiles_and_copies_stay_together(tmp_path):
    names = [f"s{number}_x{x}_y0" for number in range(8) for x in (0, 30)]
    for name in [*names, *(f"copy{letter}" for letter in "abcdefgh")]:
        put(tmp_path, f"labels/{name}.txt", "0 0.5 0.5 0.2 0.2")
        put(tmp_path, f"images/{name}.png")
    for number, letter in enumerate("abcdefgh"):
        shutil.copy(tmp_path / f"images/s{number}_x0_y0.png", tmp_path / f"images/copy{letter}.png")
    data = load(tmp_path)
    places = split_of(data)
    assert Counter(places.values()) == {"train": 18, "val": 3, "test": 3} and noted(data, "split by source scene")
    for number, letter in enumerate("abcdefgh"):
        assert (
            len({places[f"images/{name}.png"] for name in (f"s{number}_x0_y0", f"s{number}_x30_y0", f"copy{letter}")})
            == 1
        )


def test_chips_are_split_class_by_class(chips):
    for split, count in (("train", 6), ("val", 2), ("test", 2)):
        assert Counter(scene.labels[0].category for scene in chips.splits[split] if scene.chip) == {0: count, 1: count}
        assert any(not scene.chip for scene in chips.splits[split])


def test_a_training_copy_of_a_held_out_image_is_left_out_and_named(tmp_path):
    one_image(tmp_path)
    put(tmp_path, "images/train/twin.png", speckle(7))
    put(tmp_path, "labels/train/twin.txt", "")
    put(tmp_path, "labels/test/other.txt", "")
    put(tmp_path, "images/test/other.bmp", np.dstack([speckle(7)] * 3))
    data = load(tmp_path)
    assert list(objects(data)) == ["a.png"] and list(objects(data, "test")) == ["other.bmp"] and not data.splits["val"]
    assert noted(data, "twin.png", "other.bmp") and survey(data)["splits"]["train"] == {"images": 2, "objects": 1}
    put(tmp_path, "list.txt", "a\ntwin")
    assert list(objects(within_budget(data, Budget(label_list="list.txt")))) == ["a.png"]


def test_the_key_follows_the_content_and_not_the_place(tmp_path):
    key = load(one_image(tmp_path / "here")).key
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert load(moved).key == key
    label = moved / "labels/train/a.txt"
    before = label.stat()
    label.write_text(label.read_text().replace("0.2", "0.4"))
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert label.stat().st_size == before.st_size and load(moved).key != key
    assert objects(load(moved)) == {"a.png": [("0", (18, 12, 42, 28))]}


@pytest.mark.parametrize("name", ["missing", "empty", "file.txt"])
def test_what_is_no_data_set_is_named(tmp_path, name):
    (tmp_path / "empty").mkdir()
    put(tmp_path, "file.txt", "")
    with pytest.raises(InputError, match=name):
        load(tmp_path / name)


def test_a_data_set_pickles_without_its_pixels(chips):
    content = pickle.dumps(chips)
    assert len(content) < 27 * 2000
    assert np.array_equal(pickle.loads(content).splits["train"][0].parts[:, :], chips.splits["train"][0].parts[:, :])


def test_shots_and_fractions(chips):
    def names(seed=0, **budget):
        return {scene.name for scene in within_budget(chips, Budget(**budget), seed).splits["train"]}

    ground = {scene.name for scene in chips.splits["train"] if not scene.chip}
    assert Counter(name.split("/")[1] for name in names(shots=2) - ground) == {"tank": 2, "truck": 2}
    assert ground < names(label_fraction=0.01) < names(shots=2) < names(label_fraction=0.5) < names()
    assert names(shots=2) != names(seed=1, shots=2)


def test_a_list_leaves_nothing_of_the_other_labels(chips, tmp_path):
    kept = [scene.name for scene in chips.splits["train"] if not scene.chip or scene is chips.splits["train"][0]]
    path = put(tmp_path, "list.txt", "\ufeff# mine\r\n" + kept[0].replace("/", "\\") + "\r\n\r\n")
    few = within_budget(chips, Budget(label_list=str(path)))
    for name in kept:
        put(tmp_path, "alone/train/" + name, (chips.root / name).read_bytes())
    assert [scene.name for scene in few.splits["train"]] == kept and few.key != chips.key
    assert (
        few.stretch == load(tmp_path / "alone").stretch != chips.stretch and few.splits["test"] is chips.splits["test"]
    )


def test_a_list_may_name_only_training_images(chips, tmp_path):
    for line, cause in ((chips.splits["test"][0].name, "a test image"), ("chips/tank/99.tif", "no image")):
        with pytest.raises(InputError, match=rf"list\.txt, line 1.*{cause}"):
            within_budget(chips, Budget(label_list=str(put(tmp_path, "list.txt", line))))


def test_the_survey_and_the_sheet(chips):
    facts = json.loads(json.dumps(survey(chips)))
    assert facts["classes"] == ["tank", "truck"] and facts["splits"]["val"] == {"images": 5, "objects": 4}
    assert facts["pixels"] == {"float32 amplitude": 27} and facts["object_size"]["width"]["median"] == pytest.approx(
        20, abs=6
    )
    assert "no stated unit" in describe(facts) and "\x1b" not in describe(facts | {"problems": ["\x1b[2J.png"]})
    assert sum(len(axes.patches) for axes in contact_sheet(chips).axes) == 2


def test_real_ssdd(real_data):
    data = load(real_data / "ssdd", Reading(overlaps="keep"))
    assert len(data.splits["train"]) == 802
    assert [counts["images"] for counts in data.as_read.values()] == [812, 116, 232]
    assert sum(counts["objects"] for counts in data.as_read.values()) == 2587
    assert noted(data, "000093", "000001") and noted(data, "000502", "000501") and data.covers == ("0", "255")
    labels = [
        label
        for scene in within_budget(data, Budget(label_list="lists/47-images.txt")).splits["train"]
        for label in scene.labels
    ]
    assert len(labels) == 78 and all(label.outline is not None and label.rotated is not None for label in labels)
