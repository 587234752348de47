"""The commands and snippets in the guides' text, shrunk to the smoke profile. The site's build runs their cells."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
import rasterio
from files import put, put_tiff
from jupyterlab.labapp import LabApp

from sar_nb.app import runner
from sar_nb.app.cli import main
from sar_nb.detect.exporting import WRITERS
from sar_nb.simulate.simulator import simulate
from sar_nb.study.params import BENCHMARKS
from sar_nb.study.protocol import study_of

NBS = Path(__file__).parents[2] / "nbs"
SHRUNK = {
    "-n 2000": "-n 4",
    "n=500": "n=4",
    "n=2000": "n=4",
    "--minutes 10": "-p updates 2 -p crop 64",
    "minutes=10": "updates=2, crop=64",
    "trainer=Trainer,": "trainer=Trainer.using(n=8, size=256),",
    "imgsz=512, epochs=100": "imgsz=128, epochs=1, batch=8, workers=0, plots=False, project=__file__ + '.runs'",
}
SHRUNK |= {"seeds: [0, 1, 2]": "profile: smoke\ntest_images: 4\ndevice: cpu"}
NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"the snippet tried the network: {arguments}")
sys.addaudithook(refuse)
"""


def snippets(guide, language):
    text = "\n".join(
        cell.source
        for cell in nbformat.read(NBS / ("index.ipynb" if guide == "index" else f"guides/{guide}.ipynb"), 4).cells
    )
    for full, small in SHRUNK.items():
        text = text.replace(full, small)
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def follow(commands, *more):
    for line in filter(None, "".join(commands).splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "sar-nb" and main([*arguments, *(more if arguments[0] == "run" else ())]) == 0, line


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """A working folder with `my-data`. JupyterLab is not started here: test_lab does that."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LabApp, "launch_instance", lambda arguments: None)
    simulated = simulate(chips=(4, 0, 0), scenes=(7, 0, 0), size=256)
    grid = rasterio.Affine(10, 0, 500_000, 0, -10, 6_000_000)
    put_tiff(tmp_path, "scene.tif", simulated.splits["train"][-1].pixels[:, :], crs="EPSG:32632", transform=grid)
    for number, scene in enumerate(simulated.splits["train"]):
        pixels = scene.pixels[:, :].astype(np.uint8)
        if not scene.chip:
            put_tiff(tmp_path, f"my-data/scenes/{'field' if number == 40 else f'plain{number}'}.tif", pixels)
        elif scene.labels[0].category < 2:
            put(tmp_path, f"my-data/chips/{simulated.classes[scene.labels[0].category]}/{number}.png", pixels)


@pytest.fixture
def untrained(monkeypatch):
    """Runs that would train for hours stop once their parameters are checked and their data is ready to paste."""
    runs = []
    monkeypatch.setattr(runner, "run_handbook", lambda run: runs.append(run) or study_of(run).baseline[0])
    return runs


def test_the_first_ten_minutes(smoke_run):
    shutil.copytree(smoke_run, "outputs/demo")
    Path("outputs/demo/report.html").unlink()
    follow(snippets("start", "sh"), "--profile", "smoke")
    assert all(Path("outputs/demo", name).exists() for name in ("report.html", "dataset", "detector", "notebooks"))
    assert "smoke" in Path("handbook/10_explore.ipynb").read_text()


def test_the_readme(untrained):
    building, using = snippets("index", "sh")
    for line in building.splitlines():
        subprocess.run([*shlex.split(line, comments=True), "--dry-run"], cwd=NBS.parent, check=True)
    follow(using.removeprefix("source .venv/bin/activate\n"))
    exec(*snippets("index", "python"), {})
    assert untrained[0].source.name == "my-data" and Path("more/data.yaml").exists()
    assert len(Path("more-as-coco/provenance.jsonl").read_text().splitlines()) == 4


def test_from_labels_to_a_map(monkeypatch):
    monkeypatch.setitem(WRITERS, ".onnx", WRITERS[".pt"])  # the README's test writes one, which takes long
    follow(snippets("detector", "sh"))
    exec(*snippets("detector", "python"), {})
    made = ("scores.html", "ships.geojson", "found.csv", "to-correct/data.yaml", "ships.gpkg", "ships.pt")
    assert all(Path(name).exists() for name in made)


def test_a_row_of_the_results(real_data, monkeypatch):
    """The command as it is shown, with the protocol's 1,800 updates cut to two."""
    shrunk = {"updates": 2, "test_images": 6, "baseline_images": 8, "added_images": 4}
    monkeypatch.setitem(BENCHMARKS, "mstar-10", BENCHMARKS["mstar-10"] | shrunk)
    Path("mstar").symlink_to(real_data / "mstar")
    follow(snippets("results", "sh"))
    rows = pd.read_csv("outputs/results/detection.csv")
    assert set(zip(rows.arm, rows.test_set)) == {("sl", "val"), ("sl", "real"), ("sl", "composed")}


def test_your_own_data(untrained):
    follow(snippets("own_data", "sh"))
    assert Path("sheet.png").exists() and len(Path("more-data/provenance.jsonl").read_text().splitlines()) == 4
    assert untrained[0].params.arms == ("baseline", "basic", "recommended")
    assert "my-data" in Path("handbook/01_data.ipynb").read_text()


def test_a_gpu_and_a_cluster(untrained):
    follow(snippets("scaling", "sh"))
    card, offline, cluster = (run.params for run in untrained)
    assert card.device == "cuda" and not (offline.inception or offline.pretrained) and cluster.ray_address == "auto"


def test_mstar_and_ssdd(real_data, untrained):
    for name in ("mstar", "ssdd"):
        Path(name).symlink_to(real_data / name)
    follow(snippets("public_data", "sh"))
    assert sum(scene.chip for scene in study_of(untrained[0]).data.splits["train"]) == 100


def test_your_own_detector(smoke_run, tmp_path):
    shutil.copytree(smoke_run / "detector", "outputs/demo/detector")
    searching, training = snippets("own_detector", "python")
    exec(searching, made := {})
    assert made["found"].boxes.shape[1:] == (4,)
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf").read_bytes()
    put(tmp_path, "Ultralytics/Arial.ttf", font)  # which it would otherwise download
    count = "\nassert type(model.trainer.train_loader.dataset).__name__ == 'Fresh'"
    put(tmp_path, "train.py", NO_NETWORK + training + count)
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "train.py"], env=os.environ | offline, check=True)
    assert list(tmp_path.rglob("weights/last.pt"))


@pytest.mark.skipif(not shutil.which("bash"), reason="the sweep is a shell loop")
def test_parameter_files_and_sweeps(untrained, tmp_path):
    put(tmp_path, "study.yaml", *snippets("sweeps", "yaml"))
    put(tmp_path, "nbs/08_ablations.ipynb", (NBS / "08_ablations.ipynb").read_bytes())
    command, loop = snippets("sweeps", "sh")
    follow([command])
    assert (untrained[0].params.occupancy, untrained[0].params.max_objects) == (0.8, 4)
    with runner.own_kernel():
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(["bash", "-ec", loop], env=os.environ | {"PATH": path}, check=True)
    exec(*snippets("sweeps", "python"), made := {})
    assert set(made["table"]["max_objects"]) == {2, 8} and Path("sweep.png").exists()
