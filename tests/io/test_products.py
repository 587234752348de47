"""Bands, masks and orientations as SAR products and picture editors store them."""

import numpy as np
import pytest
import rasterio
from files import put, put_tiff, speckle, voc
from PIL import Image, ImageOps

from sar_nb import load, read_image
from sar_nb.core.errors import InputError

SHAPE = (64, 96)


def decibels(seed=0, mean=0.01):
    return (10 * np.log10(np.random.default_rng(seed).gamma(4, mean / 4, SHAPE))).astype(np.float32)


def with_names(root, bands, names):
    path = put_tiff(root, "a.tif", np.stack(bands))
    with rasterio.open(path, "r+") as tiff:
        tiff.descriptions = names
    return path


pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
ANGLE = np.tile(np.linspace(38, 39, SHAPE[1], dtype=np.float32), (SHAPE[0], 1))


@pytest.mark.parametrize(("extra", "name"), [(ANGLE, "angle"), (ANGLE, ""), (decibels(2) + 25, "VV/VH")])
def test_a_band_without_backscatter_is_left_out(tmp_path, extra, name):
    path = with_names(tmp_path, [decibels(0), extra, decibels(1)], ("VV", name, "VH"))
    power = (10 ** (decibels(0) / 10) + 10 ** (decibels(1) / 10)) / 2
    assert np.allclose(read_image(path), np.sqrt(power), rtol=1e-4)
    assert np.allclose(read_image(path, band=3), 10 ** (decibels(1) / 20), rtol=1e-4)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("names", [("", "", "", ""), ("i_VV", "q_VV", "i_VH", "q_VH")])
def test_i_and_q_are_one_complex_channel(tmp_path, dtype, names):
    halves = np.random.default_rng(0).normal(0, 900, (4, *SHAPE)).astype(dtype)
    first, second = (np.hypot(*pair.astype(float)) for pair in (halves[:2], halves[2:]))
    assert np.allclose(read_image(with_names(tmp_path, halves[:2], names[:2])), first, rtol=1e-5)
    path = with_names(tmp_path, halves, names)
    assert np.allclose(read_image(path), np.hypot(first, second) / np.sqrt(2), rtol=1e-5)
    assert np.allclose(read_image(path, band=3), second, rtol=1e-5)


def test_zeros_in_decibels_are_no_data_unless_they_were_measured(tmp_path):
    seamed = decibels()
    seamed[20:30, 40:44] = 0
    assert np.array_equal(np.isnan(read_image(put_tiff(tmp_path, "seamed.tif", seamed))), seamed == 0)
    clipped = np.minimum(decibels(mean=0.5), 0)
    rounded = decibels(mean=0.8).round()
    for name, values in (("clipped", clipped), ("rounded", rounded)):
        assert (values == 0).sum() > 100 and not np.isnan(read_image(put_tiff(tmp_path, f"{name}.tif", values))).any()


def test_a_labelled_object_of_zero_decibels_stays(tmp_path):
    values = decibels()
    values[20:30, 40:60] = 0
    put_tiff(tmp_path, "train/a.tif", values)
    put(tmp_path, "train/a.xml", voc(("ship", 40, 20, 60, 30)))
    assert (load(tmp_path).splits["train"][0].pixels[20:30, 40:60] == 1).all()


@pytest.mark.parametrize("internal", [True, False])
def test_gdals_mask_is_no_data(tmp_path, internal):
    valid = np.ones((40, 60), bool)
    valid[5:9, 7:20] = False
    path = put_tiff(tmp_path, "a.tif", speckle())
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as tiff:
        tiff.write_mask(valid)
    assert (tmp_path / "a.tif.msk").exists() != internal
    assert np.array_equal(read_image(path), np.where(valid, speckle(), np.nan), equal_nan=True)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "LA", "RGBA"])
def test_what_a_png_shows_as_transparent_is_no_data(tmp_path, mode):
    grey = speckle().clip(0, 254)
    grey[5:9, 7:20] = 255
    picture = Image.fromarray(grey).convert(mode)
    if mode.endswith("A"):
        picture.putalpha(Image.fromarray(np.uint8(grey != 255) * 255))
    picture.save(tmp_path / "a.png", **{} if mode.endswith("A") else {"transparency": picture.getpixel((7, 5))})
    assert np.array_equal(read_image(tmp_path / "a.png"), np.where(grey == 255, np.nan, grey), equal_nan=True)


def put_turned(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(speckle()).save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_read_as_it_is_shown(tmp_path, suffix, orientation):
    path = put_turned(tmp_path / f"a.{suffix}", orientation)
    lossless = put_turned(tmp_path / "b.png", orientation)
    with Image.open(path if suffix == "jpg" else lossless) as picture:
        assert np.allclose(read_image(path), np.asarray(ImageOps.exif_transpose(picture)), atol=1)


def test_labels_for_the_picture_as_stored_are_refused(tmp_path):
    put_turned(tmp_path / "a.jpg", 6)
    put(tmp_path, "a.xml", voc(("ship", 1, 1, 9, 9), size=(60, 40)))
    with pytest.raises(InputError, match="a.jpg.*EXIF"):
        load(tmp_path)
