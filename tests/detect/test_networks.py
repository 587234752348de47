"""Each network against the library that defines it, and all three against a few images."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_convert, box_iou, deform_conv2d

from sar_nb.core.types import Label, Sample
from sar_nb.detect.boxes import Targets, places
from sar_nb.detect.design import Design
from sar_nb.detect.detector_training import train_detector
from sar_nb.detect.retinanet import RetinaNet, match_anchors
from sar_nb.detect.settings import Training
from sar_nb.detect.training import pick_device
from sar_nb.detect.vfnet import atss, star_convolution, star_points, varifocal_loss
from sar_nb.detect.yolo import Yolo
from sar_nb.metrics.detection import Evaluation


def random_targets(seed, side=128):
    generator = torch.Generator().manual_seed(seed)
    corner = torch.rand(3, 5, 2, generator=generator) * (side - 60)
    boxes = torch.cat([corner, corner + 8 + 50 * torch.rand(3, 5, 2, generator=generator)], -1)
    labels = torch.randint(4, (3, 5), generator=generator)
    labels[1, 2:], labels[2] = -1, -1
    return Targets(boxes * (labels >= 0)[..., None], labels)


@pytest.mark.parametrize("seed", range(3))
def test_yolo_loss_is_ultralytics_own(seed):
    torch.manual_seed(seed)
    network, images, targets = Yolo(4), torch.rand(3, 1, 128, 128), random_targets(seed)
    for branch in network.model.model[-1].cv2:  # boxes of a likely size, so that the assignment has work to do
        branch[-1].bias.data = -0.8 * torch.arange(16.0).repeat(4)
    network.model.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    real = targets.labels >= 0
    batch = {
        "img": images,
        "batch_idx": real.nonzero()[:, 0].float(),
        "cls": targets.labels[real].float(),
        "bboxes": box_convert(targets.boxes[real], "xyxy", "cxcywh") / 128,
    }
    theirs = network.model.loss(batch)[0].sum() / 3
    assert network.loss(network(images), targets).item() == pytest.approx(theirs.item(), rel=1e-3)


def test_anchor_matching_is_torchvisions():
    anchors, targets = RetinaNet(4)(torch.rand(2, 1, 128, 128)).raw, random_targets(0)
    owner, positive, counted = match_anchors(anchors, targets)
    theirs = Matcher(0.5, 0.4, allow_low_quality_matches=True)(box_iou(targets.boxes[0], anchors))
    assert torch.equal(torch.where(positive, owner, torch.where(counted, -1, -2))[0], theirs)
    assert counted[2].all() and not positive[2].any()


def test_star_convolution_is_a_deformable_convolution():
    torch.manual_seed(0)
    features, weight, distances = torch.randn(2, 8, 5, 7), torch.randn(8, 8, 3, 3), 3 * torch.rand(2, 4, 5, 7)
    left, top, right, bottom = distances.unbind(1)
    rows, columns = (1 - top, 0 * top, bottom - 1), (1 - left, 0 * left, right - 1)
    offsets = torch.stack([offset for dy in rows for dx in columns for offset in (dy, dx)], 1)
    expected = deform_conv2d(features, offsets, weight, padding=1)
    assert torch.allclose(star_convolution(features, star_points(distances), weight), expected, atol=1e-3)


def test_atss_picks_places_inside_each_object():
    features = [torch.zeros(1, 1, 128 // stride, 128 // stride) for stride in (8, 16, 32)]
    targets = Targets(torch.tensor([[[10.0, 10, 50, 44], [70, 60, 126, 120]]]), torch.tensor([[0, 1]]))
    owner, positive = atss(features, targets)
    points, boxes = places(features)[0][positive[0]], targets.boxes[0, owner[positive]]
    assert set(owner[positive].tolist()) == {0, 1}
    assert ((points > boxes[:, :2]) & (points < boxes[:, 2:])).all()


def test_varifocal_loss_by_its_formula():
    expected = -0.6 * (0.6 * np.log(0.5) + 0.4 * np.log(0.5)) - 0.75 * 0.25 * np.log(0.5)
    assert varifocal_loss(torch.zeros(2), torch.tensor([0.6, 0.0])).item() == pytest.approx(expected)


def shapes():
    """Images of 128 px. At 64 px the coarsest level gives batch normalisation only 16 values. Its unbiased running
    variance is then 7% above the batch's in every layer, and the network predicts unlike it trained."""
    rng = np.random.default_rng(0)
    for category, (x, y) in [(0, (12, 16)), (1, (60, 24)), (0, (56, 60)), (1, (20, 52))]:
        grey = rng.integers(0, 60, (128, 128), dtype=np.uint8)
        grey[y : y + 24, x : x + 28 : 1 + 2 * category] = 230
        yield Sample(grey, (Label(category, (x, y, x + 28, y + 24)),))


@pytest.mark.parametrize("name", ["yolov5", "retinanet", "vfnet"])
def test_each_detector_overfits_a_few_images(name):
    samples, drawn = list(shapes()), iter(range(10**6))
    training = Training(updates=200 if name == "yolov5" else 60, batch=4, pretrained=False)
    detector, _ = train_detector(
        Design(name, ("solid", "striped")), lambda _: samples[next(drawn) % 4], training, 0, pick_device()
    )
    found = detector.predict(sample.image.astype(np.float32) for sample in samples)
    assert Evaluation(found, [sample.objects for sample in samples], 2).scores(0.5)["AP50"] > 95
