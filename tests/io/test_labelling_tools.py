"""Splits and labels as public data sets and labelling tools store them."""

import json
import math

import numpy as np
import pytest
from files import noted, objects, put, voc

from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load

SHIP = voc(("ship", 10, 10, 30, 20))
ROW = "0 0.5 0.5 0.2 0.2"


def members(data):
    return {split: sorted(objects(data, split)) for split, scenes in data.splits.items() if scenes}


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("JPEGImages_{}", "Annotations_{}"),
        ("{}_images", "{}_xml"),
        ("obj_{}_data", "obj_{}_data"),
        ("{}Images", "x/{}"),
    ],
)
def test_a_split_within_a_folders_name_holds(tmp_path, images, labels):
    for split, name in (("train", "a"), ("valid", "b"), ("test", "c")):
        put(tmp_path, f"{images.format(split)}/{name}.png")
        put(tmp_path, f"{labels.format(split)}/{name}.xml", SHIP)
    assert members(load(tmp_path)) == {"train": ["a.png"], "val": ["b.png"], "test": ["c.png"]}


@pytest.mark.parametrize("lists", [False, True])
def test_a_folder_of_all_beside_those_of_the_splits_is_no_leak(tmp_path, lists):
    for name, folders in (("a", ["", "_train"]), ("b", ["", "_test", "_test_inshore"])):
        content = put(tmp_path, f"JPEGImages/{name}.png").read_bytes()
        for folder in folders:
            put(tmp_path, f"JPEGImages{folder}/{name}.png", content)
            put(tmp_path, f"Annotations{folder}/{name}.xml", SHIP)
        if lists:
            put(tmp_path, f"ImageSets/Main/{folders[1][1:]}.txt", name)
    data = load(tmp_path)
    assert members(data) == {"train": ["a.png"], "test": ["b.png"]} and len(data.splits["test"]) == 1
    assert not data.left_out


def test_a_wrapper_or_a_class_names_no_split(tmp_path):
    for number in range(7):
        put(tmp_path, f"my_test_data/{number}.png")
        put(tmp_path, f"my_test_data/{number}.txt", ROW)
    assert len(load(tmp_path).unsplit) == 7


@pytest.mark.parametrize("name", ["{}.txt", "splits/{}_list.txt", "autosplit_{}.txt"])
@pytest.mark.parametrize(("suffix", "labels"), [("txt", ROW), ("txt", "1 1 9 1 9 9 1 9 ship 0"), ("xml", SHIP)])
def test_lists_split_any_format(tmp_path, name, suffix, labels):
    for split, image in (("train", "a"), ("test", "b")):
        put(tmp_path, f"images/{image}.png")
        put(tmp_path, f"labels/{image}.{suffix}", labels)
        put(tmp_path, name.format(split), f"data/images/{image}.png\r\n")
    assert members(load(tmp_path)) == {"train": ["a.png"], "test": ["b.png"]}


def test_a_list_of_only_test_images_leaves_the_rest_to_train(tmp_path):
    for image in "ab":
        put(tmp_path, f"{image}.png")
        put(tmp_path, f"{image}.xml", SHIP)
    put(tmp_path, "test.txt", "b")
    assert members(load(tmp_path)) == {"train": ["a.png"], "test": ["b.png"]}


def coco(names, categories=({"id": 1, "name": "ship"},), **more):
    images = [{"id": number, "file_name": f"{name}.png"} for number, name in enumerate(names)]
    boxes = [{"image_id": image["id"], "category_id": 1, "bbox": [10, 15, 20, 10], **more} for image in images]
    return {"images": images, "annotations": boxes, "categories": list(categories)}


@pytest.mark.parametrize(("union", "other"), [("train_test2017", "test"), ("instances_trainval", "val")])
@pytest.mark.parametrize("has_train", [False, True])
def test_a_coco_file_of_everything_is_no_leak(tmp_path, union, other, has_train):
    for name in "ab":
        put(tmp_path, f"images/{name}.png")
    for name, images in {union: "ab", other: "b", **({"train": "a"} if has_train else {})}.items():
        put(tmp_path, f"{name}.json", coco(images))
    data = load(tmp_path)
    assert members(data) == {"train": ["a.png"], other: ["b.png"]} and not data.problems


def test_a_parent_category_is_no_class_and_a_rare_one_is(tmp_path):
    put(tmp_path, "train/a.png")
    names = [("project", "none"), ("ship", "project"), ("rig", "project")]
    categories = [{"id": number, "name": name, "supercategory": parent} for number, (name, parent) in enumerate(names)]
    put(tmp_path, "train/_annotations.coco.json", coco("a", categories))
    assert load(tmp_path).classes == ("ship", "rig")


def cvat(shapes, subset="train"):
    labels = "<labels><label><name>rig</name></label><label><name>ship</name></label></labels>"
    image = f'<image id="0" name="a.png" subset="{subset}" width="60" height="40">{shapes}</image>'
    return f"<annotations><version>1.1</version><meta><task>{labels}</task></meta>{image}</annotations>"


def labelme(*shapes):
    return {"imagePath": "..\\old.png", "shapes": [{"label": "ship", "group_id": None, **each} for each in shapes]}


# The box from (10, 15) to (30, 25), turned 30° clockwise as it is shown: its right end goes down.
TURNED = [(13.840, 10.670), (31.160, 20.670), (26.160, 29.330), (8.840, 19.330)]
RING = "".join(f"<point>{x},{y}</point>" for x, y in [*TURNED, TURNED[0]])
ATTRIBUTE = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
ROBNDBOX = f"<robndbox><cx>20</cx><cy>20</cy><w>20</w><h>10</h><angle>{math.radians(30)}</angle></robndbox>"
FAIR1M = (
    f"<objects><object><possibleresult><name>ship</name></possibleresult><points>{RING}</points></object></objects>"
)
ROTATED = {
    "CVAT's COCO": ("train.json", coco("a", attributes={"rotation": 30.0})),
    "CVAT's VOC": ("a.xml", voc(("ship", 10, 15, 30, 25), extra=ATTRIBUTE)),
    "CVAT": ("annotations.xml", cvat('<box label="ship" xtl="10" ytl="15" xbr="30" ybr="25" rotation="30"/>')),
    "roLabelImg": ("a.xml", f"<annotation><object><name>ship</name>{ROBNDBOX}</object></annotation>"),
    "FAIR1M": ("labelXml/a.xml", f"<annotation>{FAIR1M}</annotation>"),
    "X-AnyLabeling": ("a.json", labelme({"shape_type": "rotation", "points": TURNED})),
}


@pytest.mark.parametrize("tool", ROTATED)
def test_a_rotated_box_is_the_same_from_every_tool(tmp_path, tool):
    put(tmp_path, "a.png")
    put(tmp_path, *ROTATED[tool])
    data = load(tmp_path)
    (label,) = data.splits["train"][0].labels
    assert data.classes[label.category] == "ship" and np.allclose(label.rotated, TURNED, atol=0.01)
    assert np.allclose(label.box, (8.84, 10.67, 31.16, 29.33), atol=0.01)


def test_labelme_shapes(tmp_path):
    put(tmp_path, "a.png")
    shapes = [
        {"shape_type": "rectangle", "points": [[9, 8], [1, 2]]},
        {"shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"points": [[30, 1], [35, 1], [35, 5]], "group_id": 1},
        {"points": [[40, 1], [45, 1], [45, 9]], "group_id": 1},
        {"shape_type": "point", "points": [[5, 5]]},
    ]
    put(tmp_path, "a.json", labelme(*shapes))
    put(tmp_path, "b.png")
    put(tmp_path, "b.json", labelme(shapes[-1]))
    data = load(tmp_path)
    assert [box for _, box in objects(data)["a.png"]] == [(1, 2, 9, 8), (15, 15, 25, 25), (30, 1, 45, 9)]
    assert [scene.name for scene in data.unlabelled] == ["b.png"] and noted(data, "Points and lines")


def test_cvat_shapes_classes_and_subsets(tmp_path):
    put(tmp_path, "images/a.png")
    shapes = '<polygon label="ship" points="1,2;9,2;9,8"/>'
    shapes += '<ellipse label="ship" cx="20" cy="20" rx="8" ry="4" rotation="90"/>'
    put(tmp_path, "annotations.xml", cvat(f'{shapes}<tag label="calm"/>', "Validation"))
    data = load(tmp_path)
    assert data.classes == ("rig", "ship")
    assert objects(data, "val") == {"a.png": [("ship", (1, 2, 9, 8)), ("ship", (16, 12, 24, 28))]}


@pytest.mark.parametrize("encoding", ["gb2312", "GBK", "shift_jis", "utf-16", "utf-8"])
def test_xml_is_read_as_it_declares(tmp_path, encoding):
    put(tmp_path, "a.png")
    put(tmp_path, "a.xml", (f'<?xml version="1.0" encoding="{encoding}"?>' + voc(("船", 1, 1, 9, 9))).encode(encoding))
    assert load(tmp_path).classes == ("船",)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", ROTATED["roLabelImg"][1].replace(str(math.radians(30)), "30"), "radians"),
        ("a.xml", voc(("船", 1, 1, 9, 9)).encode("gbk"), "encoding"),
        ("annotations.xml", '<annotations><track label="ship"/></annotations>', "CVAT for images"),
        ("a.json", json.dumps(labelme({"points": TURNED}))[:-9], "line 1"),
        ("a.json", labelme({"points": TURNED, "label": None}), "no name"),
        ("a.json", labelme({"points": TURNED, "shape_type": "blob"}), "blob"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, cause):
    put(tmp_path, "a.png")
    put(tmp_path, name, content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load(tmp_path)
