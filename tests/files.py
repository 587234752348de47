"""Small data sets for the tests to write."""

import json
import warnings
import zlib

import cv2
import numpy as np
import rasterio


def speckle(seed=0, shape=(40, 60), level=40):
    return np.random.default_rng(seed).rayleigh(level, shape).clip(1, 255).astype(np.uint8)


def put(root, name, content=None):
    """Write text, bytes, JSON or pixels. With no content, write speckle that depends on the name."""
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = speckle(zlib.crc32(name.encode()))
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix.lower(), content)[1].tobytes()
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_tiff(root, name, bands, units=None, **profile):
    bands = bands[None] if bands.ndim == 2 else bands
    path = put(root, name, b"")
    profile = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype} | profile
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", driver="GTiff", **profile) as tiff:
        tiff.write(bands)
        if units:
            tiff.units = [units] * len(bands)
    return path


def phoenix(values, native=0, lead="\n", **fields):
    rows, columns = values.shape
    fields = {"native_header_length": native, "NumberOfColumns": columns, "NumberOfRows": rows} | fields
    body = "".join(f"{name}= {value}\n" for name, value in fields.items()) + "[EndofPhoenixHeader]\n"
    start = f"{lead}[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= "
    header = f"{start}{len(start) + 6 + len(body):05}\n{body}"
    return (
        header.encode()
        + b"\xff" * native
        + np.stack([values, values[::-1]]).astype(">u2" if native else ">f4").tobytes()
    )


def chip(seed=0, scale=1.0):
    pixels = np.random.default_rng(seed).rayleigh(1, (64, 64)).astype(np.float32)
    pixels[26:38, 22:42] = 20 + pixels[26:38, 22:42]
    return pixels * np.float32(scale)


def voc(*objects, size=(60, 40), extra=""):
    tags = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax>"
        f"<ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1 in objects
    )
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>stale.jpg</filename>{size}{tags}</annotation>"


def one_image(root, pixels=None, row="0 0.5 0.5 0.2 0.2"):
    """A YOLO data set of one training image."""
    put(root, "images/train/a.png", pixels)
    put(root, "labels/train/a.txt", row)
    return root


def objects(data, split="train"):
    """The class names and boxes of each image, by the image's file name."""
    return {
        scene.name.rpartition("/")[2]: [(data.classes[label.category], label.box) for label in scene.labels]
        for scene in data.splits[split]
    }


def noted(data, *words):
    return any(all(word in problem for word in words) for problem in data.problems)


def tree(folder):
    """The bytes of every file."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ships(root, count, splits=("train",), shape=(96, 128)):
    """A YOLO data set of `count` images in each split, each with one bright ship on its own sea."""
    height, width = shape
    for split in splits:
        for number in range(count):
            name = f"{split}/{split}{number}"
            pixels = speckle(zlib.crc32(name.encode()), shape, level=12)
            pixels[30:40, 30:60] += 180
            put(root, f"images/{name}.png", pixels)
            put(root, f"labels/{name}.txt", f"0 {45 / width} {35 / height} {30 / width} {10 / height}")
    put(root, "classes.txt", "ship")
    return root
