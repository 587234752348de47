import numpy as np
import pytest
import torch
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import poly_mmd

from sar_nb.metrics.images import frechet_distance, kernel_distance


@pytest.mark.parametrize("count", [20, 300])
def test_fid_and_kid_agree_with_torchmetrics(count):
    rng = np.random.default_rng(0)
    first, second = (rng.gamma(2, 1, (count, 48)) @ rng.normal(size=(48, 48)) / 10 for _ in range(2))
    identity = torch.nn.Identity()
    identity.num_features = 48
    oracle = FrechetInceptionDistance(identity)
    oracle.update(torch.tensor(first), real=True)
    oracle.update(torch.tensor(second), real=False)
    assert frechet_distance(first, second) == pytest.approx(float(oracle.compute()), rel=1e-5)
    assert kernel_distance(first, second) == pytest.approx(float(poly_mmd(torch.tensor(first), torch.tensor(second))))
