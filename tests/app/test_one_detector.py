"""From labels to a detector that has left the package."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from blobs import blob_detector, sea_with
from files import put, ships, tree
from harbour import harbour

import sar_nb
from sar_nb.app.cli import main
from sar_nb.app.training import fitting_of
from sar_nb.core.types import Dataset, Label, Scene
from sar_nb.detect import timed_training
from sar_nb.detect.design import Design
from sar_nb.detect.timed_training import Clock
from sar_nb.synthesis import feeds

SMALL = {"crop": 64, "scale": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A detector that has really learnt, in two lanes, and its folder."""
    folder = tmp_path_factory.mktemp("trained")
    sar_nb.save(sar_nb.augment(harbour(), 0), folder / "data")
    data = ships(folder / "ships", 8, ("train", "test"), (128, 128))
    sar_nb.train(data, out=folder / "model", updates=150, workers=2, **SMALL)
    return folder


def division_of(data, test=None, **params):
    fitting, _ = fitting_of(data, Clock(60, 0), test, params)
    early, held_out, whole = fitting.division
    return [{scene.digest for scene in part} for part in (early.splits["train"], held_out, whole.splits["train"])]


def test_every_label_is_learnt_from_but_a_given_test_split(tmp_path):
    early, held_out, whole = division_of(ships(tmp_path / "loose", 14, ("all",)))
    assert len(whole) == 14 and len(held_out) == 2 and early == whole - held_out
    data = sar_nb.load(ships(tmp_path / "split", 4, ("train", "val", "test")))
    train, val, _ = ({scene.digest for scene in scenes} for scenes in data.splits.values())
    assert division_of(data) == [train, val, train | val]
    assert division_of(data, shots=3)[2] < train


def test_the_held_out_images_are_drawn_only_in_the_end(tmp_path, monkeypatch):
    drawn, admit = [], feeds.admit
    monkeypatch.setattr(feeds, "admit", lambda sample, *more: drawn.append(sample.sources) or admit(sample, *more))
    sar_nb.train(ships(tmp_path, 3, ("train", "val")), updates=2, workers=1, network="slim", **SMALL)
    has_val = [any("val" in name for name in sources) for sources in drawn]
    assert not any(has_val[:14]) and any(has_val)


def test_a_test_folder_that_repeats_training_images_takes_them_out(tmp_path):
    _, _, whole = division_of(ships(tmp_path / "data", 6, ("all",)), ships(tmp_path / "test", 2, ("all",)))
    assert len(whole) == 4


def test_it_learns_and_says_what_its_scores_were_measured_on(model):
    detector = sar_nb.Detector.load(model / "model")
    assert detector.facts["test"]["AP50"] > 90 and detector.facts["images"] == 8
    assert "on 1 held-out images" in repr(detector) and "on 8 test images" in repr(detector)


def test_it_ends_on_time_with_one_labelled_image(tmp_path):
    began = time.monotonic()
    detector = sar_nb.train(ships(tmp_path, 1), minutes=0.1, **SMALL)
    assert 3 < time.monotonic() - began < 30 and "Too few images" in repr(detector)


@pytest.mark.parametrize("stop", [3, 9])
def test_an_interrupted_training_ends_with_the_same_weights(stop, tmp_path, monkeypatch):
    data, options = ships(tmp_path / "data", 7), SMALL | {"updates": 12, "workers": 1}
    whole = sar_nb.train(data, **options)
    monkeypatch.setattr(timed_training, "CHECKPOINT_SECONDS", 0)
    update, steps = timed_training.Trainer.update, []

    def interrupted(trainer, *arguments):
        steps.append(trainer.step)
        if steps == [*range(stop + 1)]:
            raise KeyboardInterrupt
        return update(trainer, *arguments)

    monkeypatch.setattr(timed_training.Trainer, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sar_nb.train(data, out=tmp_path / "model", **options)
    resumed = sar_nb.train(data, out=tmp_path / "model", **options)
    assert len(steps) == 13 and resumed.threshold == whole.threshold
    assert all(map(torch.equal, resumed.network.state_dict().values(), whole.network.state_dict().values()))


def test_a_finished_detector_is_kept_unless_it_is_to_be_replaced(tmp_path, capsys):
    command = ["train", str(ships(tmp_path / "data", 3)), "--out", str(tmp_path / "model"), "-p", "crop", "64"]
    assert main([*command, "-p", "updates", "2"]) == 0
    put(tmp_path, "model/detector/notes.txt", "mine")
    before = tree(tmp_path / "model")
    assert main([*command, "-p", "updates", "2"]) == 0
    assert main([*command, "-p", "updates", "3"]) == 2 and "updates was 2" in capsys.readouterr().err
    assert tree(tmp_path / "model") == before
    assert main([*command, "-p", "updates", "3", "--replace"]) == 0
    assert sar_nb.Detector.load(tmp_path / "model").facts["updates"] == 3
    assert (tmp_path / "model/detector/notes.txt").exists()


BAD = {
    "minutes": ["train", "ships", "--out", "new", "--minutes", "nan"],
    "no effect": ["train", "ships", "--out", "new", "-p", "arms", "sl"],
    "did not write": ["train", "data", "--out", "ships"],
    "no trained detector": ["evaluate", "ships", "ships"],
    "none of the detector's": ["evaluate", "model", "data"],
    "no such file": ["detect", "model", "missing.tif", "--out", "new.csv"],
    "Did you mean 'threshold'": ["detect", "model", "ships", "--out", "new.csv", "-p", "treshold", "0.1"],
    "end the name in .geojson": ["detect", "model", "ships", "--out", "new.shp"],
    "end the name in .onnx": ["export", "model", "--out", "new.zip"],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_gets_a_message_and_writes_nothing(message, model, monkeypatch, capsys):
    monkeypatch.chdir(model)
    assert main(BAD[message]) == 2 and message in capsys.readouterr().err
    assert not list(model.glob("new*"))


def test_evaluate_prints_json_and_writes_a_page(model, tmp_path, capsys):
    assert (
        main(["evaluate", str(model / "model"), str(model / "ships"), "--json", "--out", str(tmp_path / "a.html")]) == 0
    )
    scores = json.loads(capsys.readouterr().out)
    assert (scores["images"], scores["objects"], scores["learnt_from"]) == (8, 8, 0) and scores["AP50"] > 90
    assert "By size" in (tmp_path / "a.html").read_text()


def test_scores_on_images_that_were_learnt_from_say_so(model, tmp_path):
    scores = sar_nb.Detector.load(model / "model").evaluate(ships(tmp_path, 5, shape=(128, 128)))
    assert scores["images"] == scores["learnt_from"] == 5 and repr(scores).startswith("The detector was trained on 5")


def test_mistakes_are_counted_by_class_and_size_and_drawn():
    tug, ferry = Label(1, (40, 30, 60, 42)), Label(0, (150, 100, 200, 160))
    scene = Scene("a.png", sea_with([tug.box, ferry.box]), (tug, ferry))
    detector = blob_detector()
    detector.design = replace(detector.design, classes=("<TUG>", "FERRY"))
    scores = detector.evaluate(Dataset(("ferry", "<tug>"), {"train": (), "val": (), "test": (scene,)}))
    assert {row["class"]: row["R"] for row in scores["by_class"]} == {"<TUG>": 100, "FERRY": 0}
    assert {row["size"]: round(row["AP"]) for row in scores["by_size"]} == {"small": 100, "medium": 0}
    assert [[mistake.box for mistake in kind] for kind in scores.mistakes()] == [[ferry.box]] * 2
    page = scores._repr_html_()
    assert page.count("<img") == 2 and "<TUG>" not in page


@pytest.mark.parametrize("name", ["compact", "retinanet", "vfnet"])
def test_onnx_gives_our_boxes_at_another_size(name, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    design = Design(name, ("ship", "no"))
    detector = sar_nb.Detector(design, design.network(torch.device("cpu")).eval(), 0.3)
    path = detector.export(tmp_path / "ships.onnx")
    session, grey = runtime.InferenceSession(path), torch.rand(1, 1, 128, 192)
    (theirs,) = session.run(None, {"images": grey.expand(-1, 3, -1, -1).numpy()})
    with torch.no_grad():
        ours = detector.network(grey)
    assert np.allclose(theirs[0, 4:].T, ours.logits[0].sigmoid(), atol=1e-4)
    assert np.allclose(theirs[0, :2].T - theirs[0, 2:4].T / 2, ours.boxes[0, :, :2], atol=0.05)
    assert json.loads(session.get_modelmeta().custom_metadata_map["sar_nb"])["classes"] == ["ship", "no"]
    assert str(Path(sar_nb.__file__).parent).encode() not in path.read_bytes()


def in_stock_ultralytics(program, folder):
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf").read_bytes()
    put(folder, "Ultralytics/Arial.ttf", font)  # which it would otherwise download
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    subprocess.run(
        [sys.executable, put(folder, "program.py", program)], cwd=folder, env=os.environ | offline, check=True
    )


WITHOUT_US = """
import json, sys
sys.modules["sar_nb"] = None
from ultralytics import YOLO
model = YOLO("ships.pt")
(result,) = model.predict("data/images/test/test0.png", conf=model.ckpt["sar_nb"]["threshold"])
json.dump([result.names[0], result.boxes.xyxy.tolist()], open("found.json", "w"))
model.train(data="data/data.yaml", epochs=1, batch=8, lr0=1e-5, optimizer="SGD", plots=False,
            project=__file__ + ".runs")
unpadded = model.val(rect=False, plots=False, project=__file__ + ".runs")  # this toy has never seen a grey border
json.dump(unpadded.box.map50, open("after.json", "w"))
"""


def test_stock_ultralytics_predicts_with_the_checkpoint_and_trains_on(model, tmp_path):
    sar_nb.save(sar_nb.augment(model / "ships", 0), tmp_path / "data")
    assert main(["export", str(model / "model"), "--out", str(tmp_path / "ships.pt")]) == 0
    in_stock_ultralytics(WITHOUT_US, tmp_path)
    name, boxes = json.loads((tmp_path / "found.json").read_text())
    ours = sar_nb.Detector.load(model / "model").detect(tmp_path / "data/images/test/test0.png", second_looks=False)
    assert name == "ship" and np.allclose(boxes[0], ours.boxes[0], atol=1.5)
    assert json.loads((tmp_path / "after.json").read_text()) > 0.8


ROTATED = """
from ultralytics import YOLO
from sar_nb.ultralytics import Trainer
model = YOLO("yolo11n-obb.yaml")
model.train(trainer=Trainer.using(n=4), data="data", imgsz=96, epochs=1, batch=4, plots=False, mosaic=0, scale=0.1,
            project=__file__ + ".runs")
assert model.trainer.args.scale == 0.1 and model.trainer.args.imgsz == 96
fresh = model.trainer.train_loader.dataset
index = next(k for k, name in enumerate(fresh.im_files) if "sample_" in name)
first, second = fresh.get_image_and_label(index), fresh.get_image_and_label(index)
assert first["img"].tobytes() != second["img"].tobytes() and max(first["img"].shape) == 96
boxes = [fresh[index]["bboxes"] for _ in range(5)]
assert all(own.shape[1] == 5 for own in boxes) and any(len(own) for own in boxes)
assert not any("test" in name.rpartition("/")[2] for name in fresh.im_files)
"""


def test_the_trainer_streams_rotated_boxes(tmp_path):
    before = tree(ships(tmp_path / "data", 4, ("train", "val", "test")))
    in_stock_ultralytics(ROTATED, tmp_path)
    assert tree(tmp_path / "data") == before
