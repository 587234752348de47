"""A detector whose right answers are known: it boxes bright blobs."""

import numpy as np
import torch
from scipy import ndimage

from sar_nb.detect.boxes import Network, Outputs
from sar_nb.detect.design import Design
from sar_nb.detect.detector import Detector
from sar_nb.detect.matching import Imagery


class BlobFinder(Network):
    """Boxes every bright blob that it is shown, whole or not."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, images):
        boxes, logits = torch.zeros(len(images), 200, 4), torch.full((len(images), 200, 1), -20.0)
        for k, image in enumerate(images[:, 0].cpu().numpy()):
            for n, (rows, columns) in enumerate(ndimage.find_objects(ndimage.label(image > 0.5)[0])):
                boxes[k, n], logits[k, n] = torch.tensor([columns.start, rows.start, columns.stop, rows.stop]), 5
        return Outputs(boxes, logits, boxes, [])


def blob_detector(imagery=None, **design):
    return Detector(Design("blobs", ("=ship",), **design), BlobFinder(), imagery=imagery or Imagery((15, 25, 40)))


def sea_with(boxes, shape=(200, 300)):
    sea = np.random.default_rng(0).uniform(10, 40, shape).astype(np.float32)
    for x0, y0, x1, y1 in boxes:
        sea[y0:y1, x0:x1] += 200
    return sea
