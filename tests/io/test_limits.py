import json
import os
import struct
import subprocess
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import rasterio
from files import one_image, phoenix, put, voc
from hypothesis import given, settings
from hypothesis import strategies as st

from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load

CAPPED = """
import json, resource, sys, time
from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load
import rasterio
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for folder in sys.argv[1:]:
    start = time.process_time()
    try:
        message = f"loaded {load(folder).as_read}"
    except InputError as error:
        message = str(error)
    print(json.dumps([message, time.process_time() - start]))
"""


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def sparse_tiff(path, side, **profile):
    with warnings.catch_warnings(action="ignore"):
        profile = {"count": 1, "dtype": "float32", "sparse_ok": True, "bigtiff": "yes"} | profile
        rasterio.open(path, "w", driver="GTiff", width=side, height=side, **profile).close()


def coco_with(segmentation):
    annotation = {"image_id": 1, "category_id": 1, "segmentation": segmentation}
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "x"}],
        "annotations": [annotation],
    }


LAUGHS = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "ha"}">' for n in range(10))
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 10)) + "names: *a9"
PAST_A_LIMIT = {
    "huge PNG header": ("images/train/a.png", png_header(100_000, 100_000), "limit"),
    "PNG header with nothing behind it": ("images/train/a.png", png_header(23_000, 23_000), "cut off"),
    "huge TIFF header": ("images/train/b.tif", lambda path: sparse_tiff(path, 200_000, blockysize=512), "limit"),
    "huge TIFF block": (
        "images/train/b.tif",
        lambda path: sparse_tiff(path, 16_384, tiled=True, blockxsize=16_384, blockysize=16_384),
        "limit",
    ),
    "empty TIFF of a great size": ("images/train/b.tif", lambda path: sparse_tiff(path, 60_000, tiled=True), "limit"),
    "many bands": ("images/train/b.tif", lambda path: sparse_tiff(path, 8, count=500), "limit"),
    "huge Phoenix header": ("images/train/b.000", phoenix(np.ones((2, 2)), NumberOfRows=10**12), "cut off"),
    "huge image file": ("images/train/a.png", lambda path: os.truncate(path, 2**32), "not a PNG|limit"),
    "huge label file": ("labels/train/a.txt", lambda path: os.truncate(path, 2**27), "limit"),
    "XML entities": ("a.xml", f"<!DOCTYPE a [{LAUGHS}]>" + voc(("&e9;", 1, 1, 5, 5)), "entities"),
    "external entity": (
        "a.xml",
        '<!DOCTYPE a [<!ENTITY e SYSTEM "labels/train/a.txt">]>' + voc(("&e;", 1, 1, 5, 5)),
        "entities",
    ),
    "nested XML": ("a.xml", "<annotation>" + "<a>" * 10**5 + "</a>" * 10**5 + "</annotation>", "nested"),
    "YAML aliases": ("data.yaml", ALIASES, "alias"),
    "nested YAML": ("data.yaml", "names: " + "[" * 10**5, "nested"),
    "nested JSON": ("train.json", '{"images": [], "categories": ' + "[" * 10**6, "nested"),
    "huge run-length mask": ("train.json", coco_with({"size": [10**6, 10**6], "counts": [0, 10**12]}), "spans more"),
    "huge class number": ("labels/train/a.txt", "9999999 0.5 0.5 0.1 0.1", "class"),
    "nested folders": ("d/" * 40 + "a.txt", "", "nested"),
}


def write_case(root, name, content):
    one_image(root)
    content(put(root, name, b"")) if callable(content) else put(root, name, content)
    return root


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """The message and the CPU time of each case, from one process with 1 GiB and 30 s."""
    pytest.importorskip("resource")
    folders = [write_case(tmp_path_factory.mktemp("case"), name, content) for name, content, _ in PAST_A_LIMIT.values()]
    done = subprocess.run([sys.executable, "-c", CAPPED, *folders], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return dict(zip(PAST_A_LIMIT, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit_comes_a_quick_refusal(refusals, case):
    (message, seconds), (name, _, cause) = refusals[case], PAST_A_LIMIT[case]
    assert name[:40] in message and any(word in message for word in cause.split("|")) and seconds < 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")
def test_links_in_a_circle_and_pipes_do_not_hang(tmp_path):
    (one_image(tmp_path) / "images/loop").symlink_to(tmp_path)
    assert len(load(tmp_path).splits["train"]) == 1
    os.mkfifo(tmp_path / "images/train/pipe.png")
    with pytest.raises(InputError, match=r"pipe\.png.*regular"):
        load(tmp_path)


GOOD = {
    "images/train/b.015": phoenix(np.ones((3, 3)), TargetAz=10.5),
    "images/train/b.000": phoenix(np.ones((3, 3)), native=512, SensorCalibrationFactor=2),
    "a.xml": voc(("ship", 1, 2, 30, 20), extra="<segm><p>1,2</p><p>30,2</p><p>9,20</p></segm>").encode(),
    "train.json": json.dumps(coco_with([[1, 2, 30, 2, 9, 20]])).encode(),
    "val.json": json.dumps(coco_with({"size": [40, 60], "counts": "e24T1000cT2"})).encode(),
    "labels/train/a.txt": b"0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.1 0.5 0.5\n",
    "labelTxt/train/a.txt": b"gsd:1\n1 1 9 1 9 5 1 5 ship 0\n",
    "data.yaml": b"train: images/train\nval: [images/val]\nnames: {0: ship}\n",
    "legend.yaml": b"land: {value: 0, colour: '#00c800'}\nsea: [0, 0, 255]\n",
    "legend.csv": b'value,name,colour\n0,land,"0,200,0"\n1,sea,#0000ff\n',
}
PIECES = [
    b"",
    b"-",
    b"0",
    b"9" * 30,
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\n",
    b" ",
    b"\0",
    b"\xff",
    b"<",
    b"&",
    b":",
    b",",
]


@pytest.mark.parametrize("name", GOOD)
def test_the_files_to_damage_are_good(tmp_path, name):
    assert name in load(write_case(tmp_path, name, GOOD[name])).hashes


@pytest.mark.parametrize("name", GOOD)
@settings(max_examples=40)
@given(
    edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 6), st.sampled_from(PIECES)), min_size=1, max_size=3)
)
def test_a_damaged_file_parses_or_gets_our_error(name, edits):
    content = GOOD[name]
    for place, length, piece in edits:
        place %= len(content) + 1
        content = content[:place] + piece + content[place + length :]
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        for scenes in load(write_case(Path(folder), name, content)).splits.values():
            for scene in scenes:
                height, width = scene.pixels.shape
                assert all(
                    0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height
                    for x0, y0, x1, y1 in (label.box for label in scene.labels)
                )
