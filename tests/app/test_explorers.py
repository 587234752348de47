"""What the explorers save, and the working copy that holds them."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from files import put, tree

import sar_nb
from sar_nb.app.cli import main, parser
from sar_nb.app.commands import run_of
from sar_nb.app.lab import copy_handbook, run_for
from sar_nb.app.widgets.layout import LayoutExplorer, scenes_of
from sar_nb.app.widgets.masks import MaskCorrector
from sar_nb.app.widgets.synthesis import SynthesisExplorer
from sar_nb.core.errors import InputError
from sar_nb.explore.sweeps import sweep_chart
from sar_nb.study.run import Run

SEA = {
    "no masks": None,
    "grey masks": (255, 0, None),
    "colour masks": ((255, 0, 0), (0, 0, 255), "sea: '#0000ff'\nland: '#ff0000'"),
}


def harbour(root, masks=None):
    """Ships on a dark sea, with bright land on the right. Only the later scenes have masks."""
    for number, split in enumerate(["train"] * 4 + ["val", "test"]):
        level = np.full((160, 256), 12.0)
        level[:, 192:], level[30:40, 30:60] = 90, 200
        pixels = (level * np.random.default_rng(number).rayleigh(0.8, level.shape)).clip(1, 255).astype(np.uint8)
        put(root, f"images/{split}/{number}.png", pixels)
        put(root, f"labels/{split}/{number}.txt", f"0 {45 / 256} {35 / 160} {30 / 256} {10 / 160}")
        if masks and number:
            put(root, f"masks/{split}/{number}.png", np.uint8([[masks[0]] * 192 + [masks[1]] * 64] * 160))
    put(root, "classes.txt", "<b>ship</b>")
    if masks and masks[2]:
        put(root, "legend.yaml", masks[2])
    return root


def stroke(corrector, *points):
    for number, (x, y) in enumerate(points):
        place = {"relativeX": 2 * x, "relativeY": 2 * y, "boundingRectWidth": 512}
        corrector.paint({"type": "mousemove" if number else "mousedown", "buttons": 1} | place)


@pytest.mark.parametrize("kind", SEA)
def test_a_corrected_mask_changes_the_ground_once_it_is_copied_into_the_data(tmp_path, kind):
    data = harbour(tmp_path / "data", SEA[kind])
    run = Run.at(tmp_path / "run", data)
    before, corrector = scenes_of(run).background(0).usable, MaskCorrector(run)
    assert before[120, 40:140].all() and "estimated" in corrector.caption.value
    corrector.controls["cover"].label = {"no masks": "unlabelled", "grey masks": "0", "colour masks": "land"}[kind]
    stroke(corrector, (40, 120), (140, 120))
    stroke(corrector, (100, 70))
    corrector.undo()
    with pytest.raises(InputError, match="within the data"):
        corrector.save(data)
    corrector.save(tmp_path / "corrected")
    shutil.copytree(tmp_path / "corrected", data, dirs_exist_ok=True)
    after = scenes_of(Run.at(tmp_path / "run", data)).background(0).usable
    assert not after[110:130, 40:140].any() and not after[:, 200:].any()
    assert after[70, 100] and np.array_equal(after[55:100], before[55:100])


def test_a_mask_of_another_sitting_is_not_replaced(tmp_path):
    run = Run.at(tmp_path / "run", harbour(tmp_path / "data"))
    first, second = MaskCorrector(run), MaskCorrector(run)
    with pytest.raises(InputError, match="No mask has been corrected"):
        first.save(tmp_path / "corrected")
    for point in ((220, 20), (220, 80)):
        stroke(first, point)
        first.save(tmp_path / "corrected")
    stroke(second, (220, 140))
    with pytest.raises(InputError, match="exists already"):
        second.save(tmp_path / "corrected")


def test_the_preview_is_what_augment_writes_from_the_saved_file(tmp_path):
    data = harbour(tmp_path / "data")
    explorer = SynthesisExplorer(Run.at(tmp_path / "run", data, shots=2))
    for name, value in {"rotate.degrees": 80, "blended.density": 9, "seed": 3, "sample": 1}.items():
        explorer.controls[name].value = value
    explorer.save(tmp_path / "chosen.yaml")
    assert (
        main(["augment", str(data), "-f", str(tmp_path / "chosen.yaml"), "--out", str(tmp_path / "out"), "-n", "2"])
        == 0
    )
    written = sar_nb.read_image(tmp_path / "out/images/train/sample_000001.png")
    assert np.abs(written - np.nan_to_num(explorer.sample.image)).max() <= 0.5
    assert explorer.controls["shadow_length.share"].disabled and not explorer.controls["rotate.degrees"].disabled
    explorer.controls["recipe"].value = "sl"
    assert explorer.controls["rotate.degrees"].disabled


def test_two_explorers_save_one_file_that_the_command_line_reads(tmp_path):
    run = Run.at(tmp_path / "run", harbour(tmp_path / "data"), profile="cpu", allowed_cover={"<b>ship</b>": ["dark"]})
    layout, synthesis, file = LayoutExplorer(run), SynthesisExplorer(run), tmp_path / "chosen.yaml"
    layout.controls["occupancy"].value, synthesis.controls["recipe"].value = 0.75, "sl"
    layout.save(file)
    synthesis.save(file)
    read = run_of(parser().parse_args(["run", "-f", str(file)]))
    assert (read.source, read.params) == (run.source, run.params.but(occupancy=0.75, recipe="sl"))
    with pytest.raises(InputError, match="other data"):
        LayoutExplorer(Run.at(tmp_path / "other")).save(file)


def test_parameters_replace_no_file_of_the_users(tmp_path):
    layout = LayoutExplorer(Run.at(tmp_path / "run", harbour(tmp_path / "data")))
    mine = put(tmp_path, "<i>mine.yaml", "seed: 3  # my own")
    for path, cause in {mine: "no explorer wrote it", tmp_path / "data" / "new.yaml": "within the data"}.items():
        layout.attempt(lambda path=path: layout.save(path))
        assert cause in layout.message.value and "<i>" not in layout.message.value
    assert mine.read_text() == "seed: 3  # my own" and not (tmp_path / "data" / "new.yaml").exists()


@pytest.mark.parametrize("recipe", ["recommended", "sl", "random"])
def test_the_synthesis_explorer_shows_what_augment_makes(tmp_path, recipe):
    data = harbour(tmp_path / "data")
    explorer = SynthesisExplorer(Run.at(tmp_path / "run", data))
    for density in (1, 5):
        exported = sar_nb.augment(data, n=4, seed=2, recipe=recipe, max_objects=density)[3]
        for name, value in {"recipe": recipe, "seed": 2, "max_objects": density, "sample": 3}.items():
            explorer.controls[name].value = value
        assert np.allclose(explorer.sample.image, exported.image)


def test_every_layout_slider_changes_the_picture():
    explorer = LayoutExplorer(Run.at("outputs/demo"))
    for name, value in {"box_size": 24, "occupancy": 0.4, "dispersion": 1.5, "spread": 1.0, "scene": 3}.items():
        before, explorer.controls[name].value = explorer.picture.value, value
        assert explorer.picture.value != before, name


def test_the_copy_follows_new_parameters_except_where_it_was_edited(tmp_path):
    data = tmp_path / 'it\'s  # "odd"'
    assert copy_handbook(tmp_path, Run.at(tmp_path / "run")) == []
    edited, broken, only_run = (tmp_path / f"{name}.ipynb" for name in ("01_data", "02_rasterization", "10_explore"))
    edited.write_text(mine := edited.read_text().replace("Amplitude and speckle", "My notes"))
    broken.write_text("{half a notebook")
    only_run.write_text(only_run.read_text().replace('"execution_count": null', '"execution_count": 1'))
    for _ in range(2):
        assert copy_handbook(tmp_path, Run.at(tmp_path / "run", data, seeds="1,2")) == [edited.name, broken.name]
    assert edited.read_text() == mine and broken.read_text() == "{half a notebook"
    (cell,) = (cell for cell in json.loads(only_run.read_text())["cells"] if cell["metadata"].get("tags"))
    exec("".join(cell["source"]), values := {})
    assert values["data"] == str(data) and values["seeds"] == [1, 2]


def test_the_lab_takes_up_a_finished_run_and_never_shrinks_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    night = Run.at("outputs/demo", profile="cpu")
    night.write_record()
    assert run_for(Path("handbook"), None, {}) == night
    assert run_for(Path("handbook"), None, {"profile": "quick"}).path != night.path


def test_the_lab_writes_nothing_into_the_data_or_for_bad_data(tmp_path, capsys):
    data = harbour(tmp_path / "data")
    assert main(["lab", str(data), "--out", str(data / "handbook")]) == 2
    assert main(["lab", str(tmp_path / "missing"), "--out", str(tmp_path / "handbook")]) == 2
    assert "within the data" in capsys.readouterr().err and not list(tmp_path.rglob("handbook"))


def test_a_sweep_is_charted_on_validation_by_names_too():
    table = pd.DataFrame({"run": ["b", "a", "a", "a"], "test_set": ["val"] * 3 + ["real"], "AP": [5, 1, 3, 90]})
    (axes,) = sweep_chart(table := table.assign(detector="yolov5", arm="sl")).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "b"]
    assert list(axes.lines[0].get_ydata()) == [2, 5]
    with pytest.raises(InputError, match="no column 'shots'"):
        sweep_chart(table, by="shots")


def test_paint_over_labelled_ships_does_not_make_that_cover_usable(tmp_path):
    data = harbour(tmp_path / "data", SEA["colour masks"])
    corrector = MaskCorrector(Run.at(tmp_path / "run", data))
    corrector.controls["cover"].label = "land"
    corrector.controls["brush"].value = 60
    for scene in (0, 1, 2):
        corrector.controls["scene"].value = scene
        stroke(corrector, (0, 35), (190, 35))
    corrector.save(tmp_path / "corrected")
    shutil.copytree(tmp_path / "corrected", data, dirs_exist_ok=True)
    usable = scenes_of(Run.at(tmp_path / "run", data)).background(1).usable
    assert not usable[10:60, 80:].any() and not usable[:, 200:].any() and usable[100:, :180].all()


def test_an_undone_stroke_is_not_saved(tmp_path):
    corrector = MaskCorrector(Run.at(tmp_path / "run", harbour(tmp_path / "data")))
    stroke(corrector, (220, 20))
    corrector.save(tmp_path / "corrected")
    assert list(tmp_path.glob("corrected/masks/*/*.png"))
    corrector.undo()
    corrector.save(tmp_path / "corrected")
    assert not list(tmp_path.glob("corrected/masks/*/*.png"))


@pytest.mark.parametrize("kind", SEA)
def test_the_corrector_reopens_with_the_saved_masks_and_goes_on(tmp_path, kind):
    run = Run.at(tmp_path / "run", harbour(tmp_path / "data", SEA[kind]))
    folder = tmp_path / "corrected"
    first = MaskCorrector(run, folder)
    first.controls["cover"].label = {"no masks": "unlabelled", "grey masks": "0", "colour masks": "land"}[kind]
    stroke(first, (40, 120), (140, 120))
    first.save(folder)
    saved = tree(folder)
    second = MaskCorrector(run, folder)
    assert second.picture.value == first.picture.value != MaskCorrector(run, tmp_path / "other").picture.value
    second.save(folder)
    assert tree(folder) == saved
    second.controls["cover"].value = first.controls["cover"].value
    stroke(second, (100, 70))
    second.save(folder)
    mask = cv2.imread(folder / "masks/train/0.png", cv2.IMREAD_GRAYSCALE)
    assert mask[70, 100] == mask[120, 90] != mask[95, 20]


def test_the_corrector_finds_an_image_by_its_name(tmp_path):
    corrector = MaskCorrector(Run.at(tmp_path / "run", harbour(tmp_path / "data")))
    corrector.finder.value = "2.PNG"
    assert "images/train/2.png" in corrector.caption.value
    corrector.finder.value = "<b>"
    assert "No training image" in corrector.message.value and "<b>" not in corrector.message.value
