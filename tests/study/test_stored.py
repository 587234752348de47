"""What earlier releases stored must open in this one. Never change the files in stored/: add a migration."""

import hashlib
import shutil
from pathlib import Path

import pytest
import torch

import sar_nb
from sar_nb.detect.compact import Compact
from sar_nb.detect.design import Design
from sar_nb.detect.training import save_tensors
from sar_nb.study.run import Run

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"
LAYOUTS = {"yolov5": "a0dccde50df9", "retinanet": "4a21c65e5b70", "vfnet": "0b8d8d7ab987"}


def test_a_format_1_run_opens_with_its_detector(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    assert Run.open(folder).params.updates == 900
    network = Design("yolov5", tuple("0123456789")).network(torch.device("cpu"))
    save_tensors(network.state_dict(), folder / "detector.safetensors")
    assert "tank" in sar_nb.Detector.load(folder).design.classes


@pytest.mark.parametrize("name", LAYOUTS)
def test_weights_keep_their_names_and_shapes(name):
    weights = Design(name, ("ship",)).network(torch.device("cpu")).state_dict()
    layout = sorted((key, tuple(value.shape)) for key, value in weights.items())
    assert hashlib.sha256(repr(layout).encode()).hexdigest()[:12] == LAYOUTS[name]


@pytest.mark.parametrize(("full", "weights"), [(False, 714_459), (True, 2_494_147)])
def test_the_compact_network_keeps_the_shape_of_saved_weights(full, weights):
    assert sum(weight.numel() for weight in Compact(1, full).parameters()) == weights
