"""A harbour with 300 ships."""

import numpy as np
import torch

from sar_nb.core.types import Label
from sar_nb.detect.boxes import Network, Outputs, around, places
from sar_nb.detect.design import Design
from sar_nb.detect.detector import Detector
from sar_nb.metrics.detection import Detections, Evaluation

SHIPS = np.float32([(x, y, x + 8, y + 8) for x in range(16, 496, 24) for y in range(16, 376, 24)])


class BrightCells(Network):
    """Finds every cell of eight pixels that is bright."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(20.0))

    def forward(self, images):
        cells = torch.nn.functional.avg_pool2d(images.float(), 8)
        points, _ = places([cells])
        boxes = around(points, torch.full((len(points), 4), 4.0)).expand(len(images), -1, -1)
        return Outputs(boxes, self.gain * (cells.flatten(1)[..., None] - 0.7), boxes, [cells])


def test_all_are_detected():
    harbour = np.zeros((384, 512), np.float32)
    for x0, y0, x1, y1 in SHIPS.astype(int):
        harbour[y0:y1, x0:x1] = 255
    found = Detector(Design("yolov5", ("ship",)), BrightCells()).detect(harbour)
    assert len(SHIPS) == 300 and sorted(found.boxes.tolist()) == sorted(SHIPS.tolist())


def test_perfect_predictions_score_100():
    found = Detections(SHIPS, np.linspace(1, 0.6, 300, dtype=np.float32), np.zeros(300, int))
    scores = Evaluation([found], [[Label(0, tuple(box)) for box in SHIPS]], 1).scores(0.5)
    assert (scores["AP"], scores["R"]) == (100, 100)
