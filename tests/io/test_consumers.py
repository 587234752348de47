"""Exports, read by the loaders that they are for."""

import cv2
import numpy as np
import pytest
from files import put, put_tiff, ships, speckle, voc
from PIL import Image
from torchvision.datasets import CocoDetection, VOCDetection

import sar_nb
from sar_nb.detect.yolo import quiet_ultralytics


def by_ultralytics(out, split):
    quiet_ultralytics()
    from ultralytics.data import YOLODataset

    data = YOLODataset(out / "images" / split, data={"names": {0: "ship"}, "channels": 3}, augment=False, imgsz=128)
    for index, labels in enumerate(data.labels):
        centres, sizes = np.split(labels["bboxes"] * 128, 2, axis=1)
        yield data.load_image(index)[0], np.hstack([centres - sizes / 2, centres + sizes / 2])


def by_voc_detection(out, split):
    for image, target in VOCDetection(out, year="2007", image_set=split):
        yield image, [[*map(float, each["bndbox"].values())] for each in target["annotation"]["object"]]


def by_coco_detection(out, split):
    for image, target in CocoDetection(out / "images" / split, out / f"annotations/{split}.json"):
        yield image, [(x, y, x + width, y + height) for x, y, width, height in (each["bbox"] for each in target)]


LOADERS = {"yolo": by_ultralytics, "voc": by_voc_detection, "coco": by_coco_detection}


def originals(root, deep):
    """One scene in each way of storing it that loaders disagree about."""
    sea = [speckle(seed, (128, 128), 12) for seed in range(7)]
    for pixels in sea:
        pixels[30:40, 30:60] += 180
    if deep:
        put(root, "train/a.png", sea[0].astype(np.uint16) * 9)
        put_tiff(root, "train/b.tif", np.stack(sea[1:3]).astype(np.uint16) * 9)
    else:
        put(root, "train/a.jpg", sea[0])
        put_tiff(root, "train/b.tif", np.stack(sea[1:3]))
        put(root, "train/c.png", np.dstack(sea[2:5]))
        put(root, "train/d.png", np.dstack([sea[3]] * 3 + [np.uint8(np.arange(128) < 100)[None].repeat(128, 0) * 255]))
        put_tiff(root, "train/e.tif", np.where(np.arange(128) < 100, sea[5], np.uint8(255)), nodata=255)
        exif = Image.Exif()
        exif[0x0112] = 6
        Image.fromarray(np.rot90(sea[6])).save(root / "train/f.jpg", exif=exif)
    for path in list((root / "train").iterdir()):
        put(root, f"train/{path.stem}.xml", voc(("ship", 30, 30, 60, 40), size=(128, 128)))
    return sar_nb.load(root, overlaps="keep")


@pytest.mark.parametrize("format", LOADERS)
@pytest.mark.parametrize("deep", [False, True])
def test_the_consumer_sees_our_pixels_and_boxes(tmp_path, format, deep):
    data = originals(tmp_path / "data", deep)
    samples = sar_nb.augment(data, 2)
    ours = [(scene.pixels[:, :], [label.box for label in scene.labels]) for scene in data.splits["train"]]
    ours += [(sample.image, sample.boxes) for sample in samples]
    theirs = LOADERS[format](sar_nb.save(samples, tmp_path / "out", format), "train")
    for (amplitude, boxes), (image, their_boxes) in zip(ours, theirs, strict=True):
        assert np.allclose(np.asarray(image), data.stretch.to_bytes(amplitude)[..., None], atol=1)
        assert np.allclose(sorted(map(tuple, np.round(their_boxes))), sorted(map(tuple, np.round(boxes))), atol=1)


@pytest.mark.parametrize("format", ["yolo", "yolo-obb", "voc"])
@pytest.mark.parametrize("pixels", ["16-bit", "float"])
def test_a_depth_that_the_consumer_cannot_read_is_refused(tmp_path, format, pixels):
    samples = sar_nb.augment(ships(tmp_path / "data", 1), 1)
    with pytest.raises(sar_nb.InputError, match="cannot read.*coco"):
        sar_nb.save(samples, tmp_path / "out", format, pixels=pixels)
    assert not (tmp_path / "out").exists()


def test_a_large_original_is_tiled_and_each_object_is_whole_in_a_tile(tmp_path):
    pixels = speckle(0, (384, 512), 12)
    boxes = [(20, 20, 50, 30), (115, 123, 145, 133), (241, 250, 271, 260)]
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 220
    put(tmp_path, "data/train/bay.png", pixels)
    put(tmp_path, "data/train/bay.xml", voc(*(("ship", *box) for box in boxes), size=(512, 384)))
    again = sar_nb.load(sar_nb.save(sar_nb.augment(tmp_path / "data", 3, size=128)[:2], tmp_path / "out"))
    tiles = [scene for scene in again.splits["train"] if not scene.synthesized]
    found = set()
    for tile in tiles:
        x, y = (int(part[1:]) for part in tile.name.removesuffix(".png").split("_")[1:])
        assert np.array_equal(tile.pixels[:, :], pixels[y : y + 128, x : x + 128])
        found |= {label.moved(x, y).box for label in tile.labels}
    assert found >= set(boxes)
    assert all(scene.made_from == {tile.name for tile in tiles} for scene in again.splits["train"] if scene.synthesized)


def test_voc_keeps_difficult_its_splits_and_odd_names(tmp_path):
    for name in ("train/#1", "test/b 2"):
        pixels = speckle(ord(name[1]), (96, 96), 12)
        pixels[10:20, 10:30] += 180
        put(tmp_path, f"data/{name}.png", pixels)
        put(tmp_path, f"data/{name}.xml", voc(("ship", 10, 10, 30, 20), extra="<Difficult>1</Difficult>"))
    out = sar_nb.save(sar_nb.augment(tmp_path / "data", 0), tmp_path / "out", "voc")
    for split in ("train", "test"):
        ((_, target),) = VOCDetection(out, year="2007", image_set=split)
        assert target["annotation"]["object"][0]["difficult"] == "1"
        assert sar_nb.load(out).splits[split][0].labels[0].difficult


def test_a_voc_export_with_a_folder_for_each_split_still_loads(tmp_path):
    for split in ("train", "test"):
        put(tmp_path, f"images/{split}/a.png")
        put(tmp_path, f"annotations/{split}/a.xml", voc(("ship", 10, 10, 30, 20)))
    stretch = {"white": 255, "gamma": 1, "clipped": True}
    record = {"format": "voc", "classes": ["ship"], "stretch": stretch, "encodings": {}, "finished": True}
    put(tmp_path, "sar_nb.json", record)
    data = sar_nb.load(tmp_path)
    assert [len(scenes) for scenes in data.splits.values()] == [1, 0, 1]
    assert np.array_equal(data.splits["test"][0].pixels[:, :], cv2.imread(tmp_path / "images/test/a.png", 0))
