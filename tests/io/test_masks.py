import shutil

import numpy as np
import pytest
from files import chip, noted, one_image, put, put_tiff
from PIL import Image

from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load
from sar_nb.io.settings import Reading

LAYOUT = np.repeat(np.uint8([0, 1]), (25, 35))[None].repeat(40, 0)
COLOURS = np.uint8([(0, 200, 0), (0, 0, 255)])
LEGEND = "land: {value: 0, colour: '#00c800'}\nsea: {value: 1, colour: [0, 0, 255]}\n"


def palette_image(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


MASKS = {
    "indices": Image.fromarray(LAYOUT),
    "indices as RGB": Image.fromarray(LAYOUT).convert("RGB"),
    "sixteen bits": Image.fromarray(LAYOUT.astype(np.uint16)),
    "0/255": Image.fromarray(LAYOUT * 255),
    "one bit": Image.fromarray(LAYOUT > 0),
    "palette": palette_image(LAYOUT, COLOURS),
    "colours": Image.fromarray(COLOURS[LAYOUT]),
    "colours and alpha": Image.fromarray(COLOURS[LAYOUT]).convert("RGBA"),
}


def with_mask(root, mask, legend=None, name="legend.yaml"):
    (one_image(root) / "masks").mkdir(exist_ok=True)
    mask.save(root / "masks/a.png")
    if legend:
        put(root, f"masks/{name}", legend)
    return root


def cover(data):
    return data.splits["train"][0].cover[:, :]


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_one_layout(tmp_path, kind):
    legend = "0: land\n255: sea" if kind in ("0/255", "one bit") else LEGEND
    data = load(with_mask(tmp_path, MASKS[kind], legend))
    assert data.covers == ("land", "sea") and np.array_equal(cover(data), LAYOUT)


@pytest.mark.parametrize(
    ("kind", "names"), [("0/255", ("0", "255")), ("palette", ("0", "1")), ("colours", ("#00c800", "#0000ff"))]
)
def test_without_a_legend_covers_are_named_by_value(tmp_path, kind, names):
    data = load(with_mask(tmp_path, MASKS[kind]))
    assert np.array_equal(np.array(data.covers)[cover(data)], np.array(names)[LAYOUT])


def test_a_legend_with_colours_reads_a_reordered_palette_by_colour(tmp_path):
    data = load(with_mask(tmp_path, palette_image(1 - LAYOUT, COLOURS[::-1]), LEGEND))
    assert np.array_equal(cover(data), LAYOUT)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("legend.yaml", "\ufeffland: 0\r\nsea: 1\r\n"),
        ("legend.yml", "covers: [land, sea]"),
        ("legend.yaml", "- {name: land, id: 0}\n- {id: 1, name: sea}"),
        ("legend.json", '{\n\t"0": "land",\n\t"1": "sea"\n}'),
        ("legend.csv", "Covers of 2024\n\nvalue;name\n0;land\n1.0;sea\n;\n"),
        ("legend.csv", 'name,value,colour\nland,0,"0, 200, 0"\nsea,1,#0000FF'),
        ("legend.txt", "0 land\n1 sea"),
        ("legend.csv", "0.00E+00,\xa0land\n1.00E+00,sea"),
    ],
)
def test_legends_as_people_write_them(tmp_path, name, text):
    data = load(with_mask(tmp_path, MASKS["indices"], text, name))
    assert data.covers == ("land", "sea") and np.array_equal(cover(data), LAYOUT)


def test_the_legend_parameter_and_unlabelled_pixels(tmp_path):
    legend = put(tmp_path, "elsewhere.yaml", "unlabelled: 0\nno: 1")
    data = load(with_mask(tmp_path / "data", MASKS["indices"], LEGEND), Reading(legend=str(legend)))
    assert data.covers == ("no",) and np.array_equal(cover(data), np.where(LAYOUT, 0, 255))
    assert not any(str(tmp_path) in name for name in data.hashes)


@pytest.mark.parametrize(
    ("mask", "legend", "message"),
    [
        (MASKS["colours"], "land: '#00c800'", r"a\.png.*#0000ff.*legend"),
        (MASKS["indices"].crop((0, 0, 30, 40)), None, r"a\.png.*30 x 40.*60 x 40"),
        (MASKS["colours"], "land: #00c800", r"legend\.yaml.*quote"),
        (MASKS["indices"], "land: 0\nsea: 0", r"legend\.yaml.*two covers"),
    ],
)
def test_bad_masks_and_legends_are_named(tmp_path, mask, legend, message):
    with pytest.raises(InputError, match=message):
        load(with_mask(tmp_path, mask, legend))


def test_real_masks_as_indices_and_as_colours(tmp_path, real_data):
    folder, layouts = real_data / "formats/landcover", []
    rows = [
        "0,unlabelled,#000000",
        "1,soil,#00ffff",
        "2,mountain,#ffff00",
        "3,water,#0000ff",
        "4,urban,#ff0000",
        "5,vegetation,#00ff00",
    ]
    put(tmp_path, "legend.csv", "\n".join(rows))
    put(tmp_path, "scenes/train/a.bmp", (folder / "SF-AIRSAR-Pauli.bmp").read_bytes())
    for kind in ("2d", "3d"):
        shutil.copy(folder / f"SF-AIRSAR-label{kind}.png", put(tmp_path, "masks/train/a.png", b""))
        layouts.append(cover(load(tmp_path)))
    assert np.array_equal(*layouts) and set(np.unique(layouts[0])) == {0, 1, 2, 3, 4, 255}


def test_a_chips_box_is_its_targets_without_the_shadow(tmp_path):
    parts = np.zeros((64, 64), np.uint8)
    parts[26:38, 22:42], parts[10:26, 22:42] = 1, 2
    for number, mask in enumerate((parts, (parts == 1) * np.uint8(255), None, parts * 0)):
        put_tiff(tmp_path, f"chips/train/tank/{number}.tif", chip(number))
        if mask is not None:
            put(tmp_path, f"chip-masks/train/tank/{number}.png", mask)
    data = load(tmp_path)
    given, binary, *estimated = data.splits["train"]
    assert given.labels[0].box == binary.labels[0].box == (22, 26, 42, 38) and np.array_equal(given.parts[:, :], parts)
    for scene in estimated:
        assert np.allclose(scene.labels[0].box, (22, 26, 42, 38), atol=4) and scene.parts[:, :][32, 32] == 1
    assert noted(data, "without a mask", "2.tif") and noted(data, "without a target", "3.png")
    put(tmp_path, "chip-masks/train/tank/0.png", parts * 100)
    with pytest.raises(InputError, match=r"0\.png.*0, 100, 200"):
        load(tmp_path)
