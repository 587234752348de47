import pickle

import cv2
import numpy as np
import pytest
from files import chip, noted, one_image, phoenix, put, put_tiff, speckle
from PIL import Image

from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load
from sar_nb.io import pixel_files
from sar_nb.io.imagery import open_image, read_image
from sar_nb.io.levels import chip_gain
from sar_nb.io.settings import Reading


@pytest.mark.parametrize("lead", ["", "\n"])
def test_phoenix_chips_keep_their_amplitude_and_angles(tmp_path, lead):
    for number, scale in (("000", 0.01), ("015", 0.05)):
        content = phoenix(chip(scale=scale), lead=lead, TargetAz=346.49, MeasuredDepression=17.09, TargetType="t72")
        put(tmp_path, f"chips/train/HB03787.{number}", content)
    data = load(tmp_path)
    for scene, scale in zip(data.splits["train"], (0.01, 0.05), strict=True):
        assert np.array_equal(scene.pixels[:, :], chip(scale=scale))
        assert (scene.meta["azimuth"], scene.meta["depression"]) == (346.49, 17.09)
    assert data.classes == ("t72",)


def test_phoenix_clutter_is_calibrated(tmp_path):
    counts = np.array([[0, 65535, 13107]])
    path = put(tmp_path, "HB06158", phoenix(counts, native=512, SensorCalibrationFactor=2.5))
    assert np.allclose(read_image(path), [[0, 2.5, 0.5]])
    without_phase = path.read_bytes()[: -2 * counts.size].replace(b"length= 512", b"length= 000")
    assert np.allclose(read_image(put(tmp_path, "HB06159", without_phase)), [[0, 2.5, 0.5]])


@pytest.mark.parametrize(
    ("name", "peak", "place"),
    [
        ("BMP2_HB03787.000", 0.614111, (59, 61)),
        ("T72_HB03787.015", 2.184941, (66, 66)),
        ("SLICY_HB14931.015", 1.91199, (26, 33)),
    ],
)
def test_real_phoenix(real_data, name, peak, place):
    amplitude = read_image(real_data / "formats/phoenix" / name)
    assert amplitude.max() == amplitude[place] == pytest.approx(peak, abs=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_stay(tmp_path, name, channels):
    values = np.uint16([[0, 100], [200, 4000]])
    amplitude = read_image(put(tmp_path, name, np.dstack([values] * channels)))
    assert amplitude.dtype == np.float32 and np.array_equal(amplitude, values)


@pytest.mark.parametrize(
    ("value", "stated", "unit"),
    [(-20, None, "auto"), (-20, None, "db"), (0.01, None, "power"), (0.01, "intensity", "auto"), (0.1, None, "auto")],
)
def test_units(tmp_path, value, stated, unit):
    path = put_tiff(tmp_path, "a.tif", np.full((3, 3), value, np.float32), units=stated)
    assert np.allclose(read_image(path, Reading(unit=unit)), 0.1)


@pytest.mark.parametrize(
    ("values", "unit"), [([-20, -3], "amplitude"), ([-0.01, 0.3], "auto"), ([-500, 700], "auto"), ([-20, -3], "power")]
)
def test_negative_data_is_never_amplitude(tmp_path, values, unit):
    with pytest.raises(InputError, match=r"a\.tif.*`unit`"):
        read_image(put_tiff(tmp_path, "a.tif", np.float32([values])), Reading(unit=unit))


def test_a_guessed_unit_is_reported_and_must_be_the_same_for_all(tmp_path):
    put_tiff(tmp_path, "scenes/train/a.tif", chip())
    assert noted(load(tmp_path), "no stated unit", "amplitude", "a.tif")
    put_tiff(tmp_path, "scenes/train/b.tif", chip() - 30)
    with pytest.raises(InputError, match=r"b\.tif.*a\.tif.*`unit`"):
        load(tmp_path)
    assert not load(tmp_path, Reading(unit="db")).problems


@pytest.mark.parametrize("dtype", ["complex_int16", "complex64"])
def test_complex(tmp_path, dtype):
    assert read_image(put_tiff(tmp_path, "a.tif", np.complex64([[3 + 4j, -3 - 4j]]), dtype=dtype)).tolist() == [[5, 5]]


@pytest.mark.parametrize("decibels", [False, True])
@pytest.mark.parametrize(("fill", "declared"), [(np.nan, None), (77, 77), (-9999, None), (0, None)])
def test_a_border_is_no_data_and_leaves_the_stretch(tmp_path, fill, declared, decibels):
    pixels = 20 * np.log10(chip(scale=0.05)) if decibels else chip(scale=0.05)
    put_tiff(tmp_path, "plain/scenes/train/a.tif", pixels)
    put_tiff(tmp_path, "framed/scenes/train/a.tif", np.pad(pixels, 30, constant_values=fill), nodata=declared)
    plain, framed = load(tmp_path / "plain"), load(tmp_path / "framed")
    expected = np.pad(plain.splits["train"][0].pixels[:, :], 30, constant_values=np.nan)
    assert np.array_equal(framed.splits["train"][0].pixels[:, :], expected, equal_nan=True)
    assert np.array_equal(framed.splits["train"][0].pixels[20:50, 25:40], expected[20:50, 25:40], equal_nan=True)
    assert framed.stretch == plain.stretch


def test_a_slanted_border_of_zeros_spares_the_labels(tmp_path):
    outside = np.add.outer(np.arange(100), np.arange(100)) < 50
    rows = "0 0.25 0.25 0.1 0.1\n0 0.7 0.7 0.1 0.1\n0 0.5 0.7 0.1 0.1"
    data = load(one_image(tmp_path, speckle(0, (100, 100)) * ~outside, rows))
    missing = np.isnan(data.splits["train"][0].pixels[:, :])
    assert not missing[20:30, 20:30].any() and not missing[~outside].any()
    assert missing[:20][outside[:20]].all() and noted(data, "border of zeros")


@pytest.mark.parametrize("sea", ["black", "coast", "dark"])
def test_dark_sea_is_not_a_border(tmp_path, sea):
    pixels = np.random.default_rng(0).poisson(0.3 * (sea == "dark"), (100, 100)).astype(np.uint8)
    pixels[:35] = speckle(0, (35, 100)) if sea == "coast" else pixels[:35]
    pixels[40:60, 40:60] = 200
    assert np.array_equal(load(one_image(tmp_path, pixels)).splits["train"][0].pixels[:, :], pixels)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.png"),
        ("RGBA", "a.png"),
        ("LA", "a.png"),
        ("P", "a.png"),
        ("RGB", "a.bmp"),
        ("RGBA", "a.tif"),
        ("P", "a.tif"),
    ],
)
def test_grey_reads_as_grey(tmp_path, mode, name):
    Image.fromarray(speckle()).convert(mode).save(tmp_path / name)
    image, found = open_image(tmp_path / name, Reading())
    assert np.array_equal(image[:, :], speckle()) and not found.banded
    assert found.digest == open_image(put(tmp_path, "plain.png", speckle()), Reading())[1].digest


def test_transparent_pixels_are_no_data(tmp_path):
    path = put(tmp_path, "a.png", np.uint8([[[9, 9, 9, 255], [9, 9, 9, 0]]]))
    assert np.array_equal(read_image(path), [[9, np.nan]], equal_nan=True)


def test_two_polarisations_follow_the_rule_or_the_choice(tmp_path):
    path = put_tiff(tmp_path, "scenes/train/a.tif", np.float32([[[1]], [[7]]]))
    assert read_image(path) == 5 and read_image(path, Reading(band=2)) == 7
    assert noted(load(tmp_path), "bands differ", "`band`")
    with pytest.raises(InputError, match=r"a\.tif.*2 bands.*`band`"):
        read_image(path, Reading(band=3))
    assert read_image(put(tmp_path, "bgr.png", np.uint8([[[1, 2, 3]]])), Reading(band=1)) == 3


def test_odd_names_are_read_and_litter_is_not(tmp_path):
    names = {"A.PNG", "b.1.JPG", "b.2.jpeg", "c d.bmp", "数据.Tif"}
    for name in names:
        put(tmp_path, f"my 数据/images/train/{name}")
        put(tmp_path, f"my 数据/labels/train/{name.rpartition('.')[0]}.TXT", "0 0.5 0.5 0.2 0.2")
    for name in ("Thumbs.db", "._x.png", ".ipynb_checkpoints/A-checkpoint.png", "__MACOSX/A.png"):
        put(tmp_path, f"my 数据/images/train/{name}", b"litter")
    data = load(tmp_path / "my 数据")
    assert {scene.name.split("/")[-1] for scene in data.splits["train"] if scene.labels} == names
    assert not data.problems


@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "015"])
def test_an_empty_or_cut_off_file_is_named(tmp_path, suffix, kept):
    name = f"scenes/test/bad.{suffix}"
    path = (
        put_tiff(tmp_path, name, chip())
        if suffix == "tif"
        else put(tmp_path, name, phoenix(chip()) if suffix == "015" else None)
    )
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"bad\.{suffix}"):
        load(tmp_path)


def test_a_large_tiff_is_read_by_window(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_files, "STRIP_PIXELS", 1000)
    values = np.random.default_rng(0).random((600, 90), np.float32)
    image = open_image(put_tiff(tmp_path, "a.tif", values, tiled=True, compress="deflate"), Reading())[0]
    assert len(pickle.dumps(image)) < 1000 and image.file.hash not in pixel_files._small.arrays
    for window in (
        np.s_[:, :],
        np.s_[250:300, 80:200],
        np.s_[-5:, :-3],
        np.s_[::50, ::7],
        np.s_[5:5, :],
        np.s_[9:2:-1, ::-2],
    ):
        assert np.array_equal(image[window], values[window])


def test_a_large_png_is_decoded_once(tmp_path, monkeypatch):
    decoded, decode = [], cv2.imdecode
    monkeypatch.setattr(pixel_files, "_small", pixel_files._Cache(100))
    monkeypatch.setattr(cv2, "imdecode", lambda *arguments: decoded.append(1) or decode(*arguments))
    put(one_image(tmp_path), "masks/train/a.png", speckle() // 100)
    (scene,) = load(tmp_path).splits["train"]
    for row in range(10):
        scene.pixels[row:, :], scene.cover[row:, :]
    assert len(decoded) == 2


def test_a_file_that_changes_after_loading_is_noticed(tmp_path, monkeypatch):
    (scene,) = load(one_image(tmp_path)).splits["train"]
    monkeypatch.setattr(pixel_files, "_small", pixel_files._Cache(100))
    put(tmp_path, "images/train/a.png", speckle(5))
    with pytest.raises(InputError, match=r"a\.png.*changed"):
        scene.pixels[:, :]


def test_the_stretch_shows_clutter_and_targets_across_scales(tmp_path):
    put(tmp_path, "chips/train/tank/a.000", phoenix(chip(scale=0.03)))
    put(tmp_path, "scenes/train/a.png", speckle().astype(np.uint16) * 20)
    put(tmp_path, "scenes/test/a.png", speckle(1).astype(np.uint16) * 200)
    data = load(tmp_path)
    target, field = (scene.pixels[:, :] for scene in data.splits["train"])
    assert np.median(data.stretch.to_bytes(field)) == pytest.approx(60, abs=2)
    grey = data.stretch.to_bytes(target * chip_gain(data))
    assert np.median(grey) == pytest.approx(60, abs=2) and 200 < np.median(grey[26:38, 22:42]) < 255


def test_further_pages_are_reported(tmp_path):
    first, second = (Image.fromarray(chip(seed)) for seed in (0, 1))
    first.save(put(tmp_path, "scenes/train/a.tif", b""), save_all=True, append_images=[second])
    put(tmp_path, "scenes/train/b.png")
    data = load(tmp_path)
    assert np.array_equal(data.splits["train"][0].pixels[:, :], chip(0))
    assert noted(data, "several pages", "a.tif")
