"""A run never destroys work, and never shows a stale result."""

import json
import shutil
from pathlib import Path

import pytest
from files import put, ships, tree

import sar_nb
from sar_nb.app.cli import main, parser
from sar_nb.app.commands import run_of
from sar_nb.core.errors import InputError
from sar_nb.study import ablations, export, source
from sar_nb.study.arms.arm import Cell
from sar_nb.study.cells import cell_stage
from sar_nb.study.run import Run
from sar_nb.study.stage import working_on

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


def exported(*arguments):
    """The name of the folder in which this command line's data set is built."""
    run = run_of(parser().parse_args(["run", "-p", "n", "2", *arguments]))
    return export.stage(run).parent.name


def test_without_out_nothing_is_replaced_and_the_same_command_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ships(tmp_path / "siteA/data", 8)
    ships(tmp_path / "siteB/data", 9)
    assert exported("siteA/data") == "data"
    first = tree(tmp_path / "outputs/data")
    assert [exported("siteB/data"), exported("siteA/data", "-p", "seed", "1")] == ["data-2", "data-3"]
    assert [exported("siteB/data"), exported("siteA/data")] == ["data-2", "data"]
    assert tree(tmp_path / "outputs/data") == first


def test_a_finished_detector_is_replaced_only_on_request(smoke_copy, capsys):
    before = tree(smoke_copy)
    with pytest.raises(InputError, match="updates was 3.*replace"):
        ablations.stage(Run.at(smoke_copy, profile="smoke", updates=2))
    assert main(["run", "--profile", "smoke", "--out", str(smoke_copy), "-p", "updates", "2"]) == 2
    assert "--replace" in capsys.readouterr().err and tree(smoke_copy) == before


def test_the_users_files_outlive_the_stage_that_they_are_in(tmp_path):
    data = ships(tmp_path / "data", 8)
    folder = export.stage(Run.at(tmp_path / "run", data, n=2))
    put(folder, "images/my notes.txt", "mine")
    put(folder, "labels/train/sample_000000.txt", "corrected")
    export.stage(Run.at(tmp_path / "run", data, n=1, replace=True))
    assert (folder / "images/my notes.txt").read_text() == "mine" and b"corrected" in tree(tmp_path / "run").values()
    assert not list(tmp_path.rglob("sample_000001.*"))


@pytest.fixture
def edit(monkeypatch):
    """Makes a module look edited."""
    text = source._text

    def edited(name):
        monkeypatch.setattr(source, "_text", lambda module: text(module) + ("\nmore" if module == name else ""))
        source.fingerprint.cache_clear()

    yield edited
    source.fingerprint.cache_clear()


@pytest.mark.parametrize(
    ("module", "redone"),
    [
        ("sar_nb.synthesis.recipe", ["recommended"]),
        ("sar_nb.detect.yolo", ["baseline", "recommended"]),
        ("sar_nb.app.report", []),
    ],
)
def test_an_edit_outdates_the_stages_that_run_that_code(tmp_path, edit, module, redone):
    def keys():
        return {arm: cell_stage(run, Cell("yolov5", arm, 0)).key for arm in ("baseline", "recommended")}

    run = Run.at(tmp_path / "run", ships(tmp_path / "data", 8))
    before = keys()
    edit(module)
    assert [arm for arm, key in keys().items() if key != before[arm]] == redone


def test_a_stopped_rerun_pairs_no_old_score_with_its_parameters(smoke_run, smoke_copy):
    with working_on(Run.at(smoke_copy, profile="smoke", seeds="0,1")):  # which outdates no detector
        pass
    assert "seeds" not in sar_nb.gather([smoke_run, smoke_copy])
    with working_on(Run.at(smoke_copy, profile="smoke", updates=2, replace=True)):
        pass
    assert not (smoke_copy / "report.html").exists()
    with pytest.raises(InputError, match="no scores yet"):
        sar_nb.gather([smoke_copy])


@pytest.mark.parametrize(("steps", "fits"), [(900, True), (450, False)])
def test_scores_of_format_1_are_gathered_if_they_fit_its_record(tmp_path, steps, fits):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    put(folder, "results/detection.csv", f"arm,steps,AP\nsl,{steps},50\n")
    if fits:
        assert sar_nb.gather([folder])["AP"].tolist() == [50]
    else:
        with pytest.raises(InputError, match="other values of updates"):
            sar_nb.gather([folder])


def test_a_stage_of_format_1_is_set_aside_whole(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    put(folder, "dataset/stage.json", json.dumps({"digest": "0", "key": {"n": 1}}))
    put(folder, "dataset/mine.txt", "mine")
    data = ships(tmp_path / "data", 8)
    with pytest.raises(InputError, match="earlier release"):
        export.stage(Run.at(folder, data, n=1))
    export.stage(Run.at(folder, data, n=1, replace=True))
    assert (folder / "replaced/dataset-1/mine.txt").read_text() == "mine"
