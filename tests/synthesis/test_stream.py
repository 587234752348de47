"""Fresh crops for every epoch, worker and rank."""

from itertools import islice

import pytest
from harbour import harbour
from torch.utils.data import DataLoader

import sar_nb


def crops(source, count=6):
    return [image.numpy().tobytes() for image, _ in islice(source, count)]


def two_epochs(**options):
    loader = DataLoader(sar_nb.Stream(harbour(), side=64), batch_size=None, **options)
    return crops(loader) + crops(loader)


@pytest.mark.parametrize("options", [{"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_epochs_differ_and_are_the_same_in_every_run_with_any_workers(options):
    alone = two_epochs()
    assert len(set(alone)) == 12 and two_epochs(**options) == alone


def test_ranks_differ(monkeypatch):
    first = crops(sar_nb.Stream(harbour(), side=64))
    monkeypatch.setenv("RANK", "1")
    assert not set(first) & set(crops(sar_nb.Stream(harbour(), side=64)))


def test_a_resumed_training_goes_on_from_its_epoch():
    stream = sar_nb.Stream(harbour(), side=64)
    stream.set_epoch(1)
    assert crops(stream) == two_epochs()[6:]


def test_the_recipe_acts():
    made = [crops(sar_nb.Stream(harbour(), side=64, recipe=recipe)) for recipe in ("recommended", "sl", "random")]
    assert made[0] != made[1] != made[2] != made[0]
