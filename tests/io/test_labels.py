import cv2
import numpy as np
import pytest
from files import chip, noted, objects, one_image, put, put_tiff, voc
from pycocotools import mask as coco_mask

from sar_nb.core.errors import InputError
from sar_nb.estimate.cutouts import cutouts
from sar_nb.estimate.loading import load
from sar_nb.io.settings import Reading


def test_voc_as_it_is_found(tmp_path):
    files = {
        "a": voc(("ship", 1.5, 2, 20.25, " 12 "), extra="<Difficult>1</Difficult>"),
        "b": "\ufeff" + voc(("ship", 30, 20, 10, 5), ("ship", 70, 0, 80, 9), size=(500, 375)),
        "c": voc(),
    }
    for name, text in files.items():
        put(tmp_path, f"VOC2007/JPEGImages/{name}.jpg")
        put(tmp_path, f"VOC2007/Annotations/{name}.xml", text)
    put(tmp_path, "VOC2007/JPEGImages/unlisted.jpg")
    put(tmp_path, "VOC2007/ImageSets/Main/trainval.txt", "a\r\nb\r\nc\r\ngone\r\n")
    put(tmp_path, "VOC2007/ImageSets/Main/val.txt", "c\n")
    put(tmp_path, "VOC2007/ImageSets/Main/ship_train.txt", "a 1\n")
    data = load(tmp_path)
    assert objects(data) == {"a.jpg": [("ship", (1.5, 2, 20.25, 12))], "b.jpg": [("ship", (10, 5, 30, 20))]}
    assert objects(data, "val") == {"c.jpg": []} and not data.splits["test"]
    for words in (("size", "b.jpg", "500 x 375"), ("swapped",), ("outside", "skipped"), ("gone",), ("unlisted.jpg",)):
        assert noted(data, *words), words


def coco(annotations, names=("a.png",), categories=((0, "ship"), (3, "tank"), (7, "bridge"))):
    return {
        "images": [{"id": number, "file_name": name, "height": 40, "width": 60} for number, name in enumerate(names)],
        "categories": [{"id": number, "name": name} for number, name in categories],
        "annotations": [{"id": number, "image_id": 0, **each} for number, each in enumerate(annotations)],
    }


def test_coco_ids_crowds_polygons_and_runs(tmp_path):
    mask = np.zeros((40, 60), np.uint8, order="F")
    mask[5:30, 10:20] = mask[25:30, 10:50] = 1
    runs = {"size": [40, 60], "counts": coco_mask.encode(mask)["counts"].decode()}
    annotations = [
        {"category_id": 7, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 4, 2, 4, 6]]},
        {"category_id": 0, "bbox": [10, 5, 40, 25], "segmentation": runs},
        {"category_id": 3, "iscrowd": 1, "segmentation": {"size": [40, 60], "counts": [41, 2, 38, 2, 2317]}},
    ]
    for split in ("train", "val"):
        put(tmp_path, f"{split}2017/a.png")
    put(tmp_path, "annotations/instances_train2017.json", coco(annotations))
    put(tmp_path, "annotations/instances_val2017.json", coco(annotations[:1], categories=[(7, "tank")]))
    data = load(tmp_path)
    polygon, encoded, crowd = data.splits["train"][0].labels
    assert data.classes == ("ship", "tank", "bridge") and not data.problems
    assert objects(data) == {"a.png": [("bridge", (1, 2, 4, 6)), ("ship", (10, 5, 50, 30)), ("tank", (1, 1, 3, 3))]}
    assert objects(data, "val") == {"a.png": [("tank", (1, 2, 4, 6))]}
    assert polygon.outline.tolist() == [[1, 2], [4, 2], [4, 6]] and crowd.crowd and not encoded.crowd
    assert cv2.contourArea(encoded.outline) == pytest.approx(mask.sum(), abs=1)


def test_coco_beside_a_file_of_everything(tmp_path):
    for name in "ab":
        put(tmp_path, f"images/{name}.png")
    for file, names in (
        ("train", ["C:\\old\\a.png"]),
        ("test", ["b.png"]),
        ("test_inshore", ["b.png"]),
        ("train_test", ["a.png", "b.png"]),
    ):
        put(tmp_path, f"annotations/{file}2017.json", coco([], names))
    data = load(tmp_path)
    assert (objects(data), objects(data, "test")) == ({"a.png": []}, {"b.png": []})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [no, 1]"),
        ("ships.yml", "path: /gone\ntrain: /gone/train/images\nval: valid/images\nnames:\n  1: 1\n  0: no"),
        ("train/labels/classes.txt", "\ufeffno\r\n1\r\n\r\n"),
    ],
)
def test_yolo_as_it_is_found(tmp_path, name, text):
    put(tmp_path, name, text)
    for image in ("train/images/a.png", "train/images/empty.png", "valid/images/a.png"):
        put(tmp_path, image)
    put(tmp_path, "train/labels/a.txt", "\ufeff0 1.037 0.5 0.2 0.5\r\n\r\n1\t0.5  0.5 0.2 0.2 0.93 \r\n")
    put(tmp_path, "valid/labels/a.txt", "1 0.1 0.1 0.5 0.1 0.5 0.5\n0 0.5 0 1 0.5 0.5 1 0 0.5\n")
    data = load(tmp_path)
    clipped, plain = objects(data)["a.png"]
    assert clipped == ("no", pytest.approx((56.22, 10, 60, 30))) and plain == ("1", (24, 16, 36, 24))
    assert [scene.name for scene in data.unlabelled] == ["train/images/empty.png"]
    assert noted(data, "clipped (1)") and noted(data, "Unlabelled", "(1)")
    polygon, rotated = data.splits["val"][0].labels
    assert polygon.outline.tolist() == [[6, 4], [30, 4], [30, 20]] and polygon.box == (6, 4, 30, 20)
    assert rotated.rotated.tolist() == [[30, 0], [60, 20], [30, 40], [0, 20]]


def test_yolo_splits_from_lists(tmp_path):
    put(tmp_path, "data.yaml", "train: lists/one.txt\nval: lists/two.txt\nnames: [ship]")
    for name, file in (("a", "one"), ("b", "two")):
        put(tmp_path, f"images/{name}.png")
        put(tmp_path, f"labels/{name}.txt", "")
        put(tmp_path, f"lists/{file}.txt", f"./images/{name}.png\n")
    data = load(tmp_path)
    assert (objects(data), objects(data, "val")) == ({"a.png": []}, {"b.png": []})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 30 20 10 10", "not pixels"),
        ("0 0,5 0,5 0,2 0,2", "0,5"),
        ("0 0.5 0.5 nan 0.1", "nan"),
        ("2 .5 .5 .1 .1", "no name"),
        ("0 0.5 0.5", "3 numbers"),
    ],
)
def test_a_bad_yolo_row_is_named(tmp_path, row, cause):
    put(one_image(tmp_path, row=f"0 0.5 0.5 0.2 0.2\n\n{row}"), "classes.txt", "ship\ntank")
    with pytest.raises(InputError, match=rf"a\.txt, line 3.*{cause}"):
        load(tmp_path)


@pytest.mark.parametrize("folder", ["labelTxt", "labels"])
def test_dota_keeps_the_rotated_box(tmp_path, folder):
    put(tmp_path, "train/images/a.png")
    rows = "imagesource:GoogleEarth\r\ngsd:null\r\n-4 10 6 0 16 10 6 20 storage-tank 1\r\n1 1 9 1 9 5 1 5 ship\r\n"
    put(tmp_path, f"train/{folder}/a.txt", rows)
    data = load(tmp_path)
    assert objects(data) == {"a.png": [("storage-tank", (0, 0, 16, 20)), ("ship", (1, 1, 9, 5))]}
    assert data.splits["train"][0].labels[0].rotated.tolist() == [[-4, 10], [6, 0], [16, 10], [6, 20]]


def test_real_dota(real_data):
    data = load(real_data / "formats/dota")
    names = [name for split in data.splits for found in objects(data, split).values() for name, _ in found]
    assert {name: names.count(name) for name in data.classes} == {"ship": 27, "bridge": 14, "tank": 8}


def test_boxes_alone_give_outlined_cutouts(tmp_path):
    pixels = np.random.default_rng(0).rayleigh(10, (100, 100)).astype(np.uint8)
    pixels[40:60, 40:60][abs(np.subtract.outer(np.arange(20), np.arange(20))) < 4] = 220
    (cutout,) = cutouts(load(one_image(tmp_path, pixels)))
    assert 100 < cutout.target.sum() < 320


def test_labels_in_two_formats_are_a_choice(tmp_path):
    put(one_image(tmp_path), "annotations/train/a.xml", voc(("ship", 1, 2, 3, 4)))
    assert load(tmp_path).classes == ("ship",) and noted(load(tmp_path), "`labels_from`", "yolo")
    with pytest.raises(InputError, match="no dota labels"):
        load(tmp_path, Reading(labels_from="dota"))
    put(tmp_path, "labelTxt/train/a.txt", "1 1 9 1 9 5 1 5 tank 0")
    assert [load(tmp_path, Reading(labels_from=name)).classes for name in ("yolo", "dota")] == [("0",), ("tank",)]


def test_a_label_file_that_fits_two_images_is_refused(tmp_path):
    put(one_image(tmp_path), "images/train/a.jpg")
    with pytest.raises(InputError, match=r"a\.jpg.*a\.png.*a\.txt"):
        load(tmp_path)


def test_a_label_never_crosses_to_another_split(tmp_path):
    put(tmp_path, "images/train/a.png")
    put(tmp_path, "labels/test/a.txt", "0 0.5 0.5 0.2 0.2")
    put(tmp_path, "images/train/b.png")
    put(tmp_path, "labels/train/b.txt", "0 0.5 0.5 0.2 0.2")
    assert [scene.name for scene in load(tmp_path).unlabelled] == ["images/train/a.png"]


def test_a_cut_off_coco_file_is_named(tmp_path):
    put(tmp_path, "images/a.png")
    put(tmp_path, "annotations/train.json", '{"images": [{"id": 1')
    with pytest.raises(InputError, match=r"train\.json"):
        load(tmp_path)


def test_chips_beside_labelled_scenes_and_a_sensors_metadata(tmp_path):
    put_tiff(tmp_path, "chips/train/tank/a.tif", chip())
    for name in "bc":
        put(tmp_path, f"scenes/train/{name}.png")
    put(tmp_path, "scenes/train/c.xml", "<product><polarisation>HH</polarisation></product>")
    assert [len(scene.labels) for scene in load(tmp_path).splits["train"]] == [1, 0, 0]
    put(tmp_path, "annotations/train/b.xml", voc(("truck", 1, 2, 9, 9)))
    data = load(tmp_path)
    assert [(scene.chip, len(scene.labels)) for scene in data.splits["train"]] == [(True, 1), (False, 1), (False, 0)]
    assert data.classes == ("tank", "truck")


def test_images_that_a_coco_file_lists_in_vain_are_named(tmp_path):
    put(tmp_path, "images/a.png")
    put(tmp_path, "annotations/train.json", coco([], ["renamed.png"]))
    with pytest.raises(InputError, match=r"train\.json.*renamed\.png"):
        load(tmp_path)
