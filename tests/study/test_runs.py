"""Whole runs: what they leave, what they redo, and what they survive."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import papermill
import pytest
from harbour import harbour

import sar_nb
from sar_nb.app.cli import main
from sar_nb.app.handbook import chapters
from sar_nb.app.report import write_report
from sar_nb.app.runner import own_kernel
from sar_nb.core.errors import InputError
from sar_nb.study import ablations
from sar_nb.study.run import Run
from sar_nb.study.stage_folder import build_once

ROOT = Path(__file__).parents[2]


def stamps(folder):
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in folder.rglob("stage.json")}


def test_a_run_leaves_its_results(smoke_run):
    assert sorted(path.name for path in smoke_run.glob("notebooks/*.ipynb")) == [path.name for path in chapters()]
    record = json.loads((smoke_run / "run.json").read_text())
    assert (record["sar_nb_format"], record["params"]["seed"]) == (2, 0) and "torch" in record["packages"]
    scores = pd.read_csv(smoke_run / "results/detection.csv")
    assert set(scores.arm) == {"baseline", "basic", "sl", "all", "recommended"} and scores.steps.nunique() == 1
    assert len((smoke_run / "dataset/provenance.jsonl").read_text().splitlines()) == record["params"]["n"]
    assert sar_nb.Detector.load(smoke_run).design.classes == sar_nb.load(smoke_run / "dataset").classes
    assert not [path for path in smoke_run.rglob("*") if path.suffix in (".pt", ".pth", ".pkl") or "draft" in path.name]


@pytest.mark.parametrize("chapter", chapters(), ids=lambda path: path.stem)
def test_each_chapter_has_a_parameters_cell(chapter):
    assert {"data", "out", "profile"} <= set(papermill.inspect_notebook(chapter))


def test_the_report_needs_no_other_file(smoke_run):
    page = (smoke_run / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="(.{10})', page)
    assert len(sources) >= 5 and set(sources) == {"data:image"} and "simulated" in page
    first_screen = page.partition("<section>")[0]
    assert all(words in first_screen for words in ("(recommended)", "(basic)", "95%", "luck of training", "What next?"))


def test_a_moved_run_redoes_only_what_changed(smoke_copy):
    before = stamps(smoke_copy)
    write_report(Run.open(smoke_copy))
    assert stamps(smoke_copy) == before
    write_report(Run.at(smoke_copy, profile="smoke", format="coco", replace=True))
    redone = {name for name, time in stamps(smoke_copy).items() if time != before[name]}
    assert redone == {"dataset/stage.json", "results/stage.json"}
    assert (smoke_copy / "dataset/annotations/train.json").exists() and not (smoke_copy / "dataset/labels").exists()


def test_a_grid_tunes_on_validation_and_keeps_its_finished_cells(smoke_copy):
    run = Run.at(smoke_copy, profile="smoke", arms="baseline,basic", settings="light,strong", seeds="0,1", workers=1)
    before, finished = stamps(smoke_copy), []
    cells = ablations.grid(run, finished.append)
    assert [cell.name for cell in cells[:2]] == ["yolov5-baseline-0", "yolov5-baseline-1"]
    assert len(finished) == 3 and cells[0] not in finished and cells[2].setting == cells[3].setting
    assert before.items() <= stamps(smoke_copy).items()
    assert "interval" in ablations.verdicts(ablations.stage(run))[0]["words"]


def test_a_transform_from_a_cell_is_ablated_in_workers_and_an_edit_is_noticed(tmp_path):
    def run_with(gain):
        method = f"def apply(self, cutout, *_): return cutout.with_pixels(cutout.pixels * {gain})"
        cell = f"class Dim(sar_nb.ObjectTransform):\n {method}"
        exec(cell, variables := {"__name__": "__main__", "sar_nb": sar_nb})
        kept.append(recipe := sar_nb.Recipe([variables["Dim"]()]))
        return Run.at(tmp_path, profile="smoke", recipe=recipe, arms="recommended,own", test_images=2)

    kept = []
    (verdict,) = ablations.verdicts(ablations.stage(run_with(0.9)))
    assert (verdict["arm"], verdict["against"]) == ("own", "recommended")
    assert set(sar_nb.gather([tmp_path]).arm) == {"own", "recommended"}
    with pytest.raises(InputError, match="would replace: cells/yolov5-own-0 "):
        ablations.stage(run_with(0.8))


def test_gather_names_what_differs_between_runs(smoke_run, smoke_copy):
    ablations.stage(Run.at(smoke_copy, profile="smoke", n=3, replace=True))
    table = sar_nb.gather([smoke_run, smoke_copy])
    assert table.groupby("run").n.first().to_dict() == {smoke_run.name: 8, "moved": 3}


NETWORK_TRAP = """
import sys
def trap(event, arguments):
    address = arguments[-1] if event == "socket.connect" else arguments[0] if event == "socket.getaddrinfo" else ""
    if address and (event != "socket.connect" or isinstance(address, tuple)):
        print(event, address, file=open(LOG, "a"))
        raise OSError("This test allows no network")
sys.addaudithook(trap)
print("armed", file=open(LOG, "a"))
"""


def test_an_installed_wheel_runs_on_a_users_ships_without_the_network(tmp_path):
    """One run from a wheel, elsewhere, with awkward names, a foreign kernel and the user's own ultralytics settings."""
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "_docs", "outputs", "build", "*.egg-info"))
    install = ["install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    (site / "sitecustomize.py").write_text(NETWORK_TRAP.replace("LOG", repr(str(tmp_path / "network.log"))))
    data, out = tmp_path / "数据 {set}", tmp_path / "my {run}"
    ships = replace(harbour(), classes=("<b>&$", "=1+1"))
    sar_nb.save(sar_nb.augment(ships, 0), data, "coco")
    (home / "kernels/python3").mkdir(parents=True)
    (home / "kernels/python3/kernel.json").write_text('{"argv": ["false"], "display_name": "x", "language": "python"}')
    before = {path: path.read_bytes() for folder in (data, home) for path in folder.rglob("*") if path.is_file()}
    environment = os.environ | {"PYTHONPATH": str(site), "JUPYTER_PATH": str(home), "YOLO_CONFIG_DIR": str(home)}
    command = [site / "bin/sar-nb", "run", data, "--profile", "smoke", "--out", out, "-p", "arms", "basic,recommended"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert str(site / "sar_nb/handbook") in (out / "notebooks/01_data.ipynb").read_text()
    log = (tmp_path / "network.log").read_text().splitlines()
    assert not (out / "pix2pix").exists() and not (out / "diffusion").exists()
    assert len(log) > 5 and set(log) == {"armed"}
    assert before == {
        path: path.read_bytes() for folder in (data, home) for path in folder.rglob("*") if path.is_file()
    }
    assert "&lt;b&gt;&amp;$" in (page := (out / "report.html").read_text()) and "<b>" not in page
    assert "'=1+1" in (out / "results/by_class.csv").read_text()
    assert (
        Run.open(out).params.arms == ("basic", "recommended")
        and json.loads((out / "inputs.json").read_text())["hashes"]
    )


def test_plain_papermill_takes_any_parameter_and_refuses_a_misspelt_one(tmp_path):
    given = {"out": str(tmp_path / "run"), "seed": 7, "n": 2, "pretrained": "false", "size": 128, "rotate.degrees": 30}
    with own_kernel():
        papermill.execute_notebook(chapters()[-1], tmp_path / "done.ipynb", given, progress_bar=False)
        with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'updates'"):
            papermill.execute_notebook(chapters()[1], tmp_path / "bad.ipynb", {"updats": 3}, progress_bar=False)
    params = Run.open(tmp_path / "run").params
    assert (params.seed, params.size, params.pretrained) == (7, 128, False) and params.amounts == {"rotate.degrees": 30}


def test_two_runs_cannot_share_a_folder(tmp_path):
    environment = os.environ.copy()
    with Run.at(tmp_path).claimed():
        second = subprocess.run(
            [sys.executable, "-m", "sar_nb", "run", "--out", tmp_path], env=environment, capture_output=True
        )
    assert second.returncode == 2 and b"in use by another run" in second.stderr


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_is_not_ours_is_left_alone(name, tmp_path, capsys):
    (tmp_path / name).write_text("not JSON")
    assert main(["run", "--out", str(tmp_path)]) == 2
    assert "Choose a new or empty --out" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "not JSON"}


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"sar_nb_format": 99}')
    with pytest.raises(InputError, match="later sar_nb"):
        Run.open(tmp_path)


def test_a_stage_that_fails_keeps_the_old_result_and_its_own_checkpoints(tmp_path):
    def fills_the_disk(folder):
        (folder / "checkpoint").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    def writes(folder):
        (folder / "result").write_text("old")

    def resumes(folder):
        (folder / "checkpoint").rename(folder / "result")

    build_once(tmp_path / "stage", 1, writes)
    with pytest.raises(OSError):
        build_once(tmp_path / "stage", 2, fills_the_disk)
    assert (tmp_path / "stage/result").read_text() == "old"
    build_once(tmp_path / "stage", 2, resumes)
    assert (tmp_path / "stage/result").read_text() == "half" and len(list(tmp_path.iterdir())) == 1
