"""The evaluator against pycocotools, and a detector's tiles and files."""

import numpy as np
import pytest
import torch
from blobs import BlobFinder
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sar_nb.core.types import Label, Stretch
from sar_nb.detect.design import Design
from sar_nb.detect.detector import Detector
from sar_nb.metrics.detection import Detections, Evaluation
from sar_nb.metrics.resampling import Judged


def random_case(seed):
    rng, truth, found = np.random.default_rng(seed), [], []
    for count in [4, *rng.integers(0, 6, 5)]:
        corners = rng.uniform(0, 80, (count, 2))
        boxes, classes = np.hstack([corners, corners + rng.uniform(12, 40, (count, 2))]), rng.integers(0, 3, count)
        truth.append([Label(int(k), tuple(box), crowd=n == 3) for n, (k, box) in enumerate(zip(classes, boxes))])
        picks = rng.integers(0, count, 2 * count) if count else np.zeros(0, int)
        labels = np.where(rng.random(len(picks)) < 0.8, classes[picks], rng.integers(0, 4, len(picks)))
        scores = -np.sort(-rng.random(len(picks)))
        found.append(Detections(boxes[picks] + rng.uniform(-4, 4, (len(picks), 4)), scores, labels))
    return found, truth


def pycocotools_evaluation(found, truth):
    def record(image, category, box):
        size = np.subtract(box[2:], box[:2])
        return {"image_id": image, "category_id": int(category), "bbox": [*box[:2], *size], "area": size.prod()}

    real = [
        record(k, label.category, label.box) | {"iscrowd": label.crowd}
        for k, image in enumerate(truth)
        for label in image
    ]
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": k} for k in range(len(truth))],
        "categories": [{"id": k} for k in range(4)],
        "annotations": [item | {"id": k} for k, item in enumerate(real, 1)],
    }
    labels.createIndex()
    guesses = [record(k, c, box) | {"score": s} for k, image in enumerate(found) for box, s, c in zip(*image)]
    evaluation = COCOeval(labels, labels.loadRes(guesses), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    return evaluation


@given(st.integers(0, 2**32))
def test_scores_agree_with_pycocotools(seed):
    found, truth = random_case(seed)
    ours, theirs = Evaluation(found, truth, 4).scores(0), pycocotools_evaluation(found, truth)
    assert [ours["AP"], ours["AP50"]] == pytest.approx(100 * theirs.stats[:2], abs=1e-6)
    images = [image for image in theirs.evalImgs if image and image["aRng"] == [0, 1e10]]
    hits = np.concatenate([(image["dtMatches"][0] > 0)[~image["dtIgnore"][0].astype(bool)] for image in images])
    objects = sum(not label.crowd for image in truth for label in image)
    assert [ours["P"], ours["R"]] == pytest.approx([100 * hits.mean(), 100 * hits.sum() / objects])
    assert np.sum(ours["confusion"][:-1]) == objects


def test_perfect_predictions_score_100_and_none_score_0():
    truth = [[Label(0, (1, 1, 9, 9)), Label(2, (20, 5, 30, 9))], []]
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    perfect = Detections(np.array([label.box for label in truth[0]]), np.ones(2), np.array([0, 2]))
    for found, expected in ((perfect, 100), (nothing, 0)):
        evaluation = Evaluation([found, nothing], truth, 3)
        scores = evaluation.scores(evaluation.best_threshold())
        assert [scores[name] for name in ("AP", "AP50", "P", "R", "F1")] == pytest.approx([expected] * 5)


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_tiles_find_each_object_of_a_large_scene_once(scale):
    scene = np.zeros((1900, 2500), np.float32)
    boxes = [(x, y, x + 60, y + 40) for y in range(0, 1860, 248) for x in range(10, 2440, 202)]
    for x0, y0, x1, y1 in boxes:
        scene[y0:y1, x0:x1] = 255
    found = Detector(Design("blobs", ("blob",), scale=scale), BlobFinder()).detect(scene)
    assert len(found.boxes) == len(boxes)
    assert np.abs(found.boxes[:, None] - boxes).max(2).min(0).max() <= 1.5


@pytest.mark.parametrize("name", ["yolov5", "retinanet", "vfnet"])
def test_a_saved_detector_predicts_as_before(name, tmp_path):
    design = Design(name, ("no", "<b>&"), Stretch(2.5, 0.5, False), 0.75)
    detector, image = (
        Detector(design, design.network(torch.device("cpu")), 0.3),
        np.random.default_rng(0).random((70, 90), "f"),
    )
    detector.save(tmp_path)
    loaded = Detector.load(tmp_path, "cpu")
    assert (loaded.design, loaded.threshold) == (design, 0.3)
    (before,), (after,) = detector.predict([image], 0), loaded.predict([image], 0)
    assert len(before.boxes) and all(np.array_equal(*pair) for pair in zip(before, after))


@given(st.integers(0, 2**32))
def test_a_weighted_image_counts_as_its_copies(seed):
    found, truth = random_case(seed)
    found = [Detections(*(column[np.argsort(-each.scores)] for column in each)) for each in found]
    weights = np.array([1, 0, 1, 1, 0, 1])
    kept = np.flatnonzero(weights)
    subset = Evaluation([found[k] for k in kept], [truth[k] for k in kept], 4)
    judged = Judged.of(Evaluation(found, truth, 4))
    assert judged.ap(weights) == pytest.approx(subset.scores(0)["AP"]) == judged.ap(3 * weights)
