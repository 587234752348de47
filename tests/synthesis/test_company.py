"""Objects go only to scenes of their own kind. All scenes here are simulated."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import sar_nb
from sar_nb.core.types import Dataset, Label, Scene
from sar_nb.simulate.speckle import speckle
from sar_nb.synthesis.library import Library, spread_over_sources

CLASSES = ("ship", "boat", "car", "bridge")
GROUND = {"ship": 10.0, "boat": 10.0, "car": 70.0, "bridge": 110.0}


def scene(kind, seed, labelled=True):
    level = np.full((160, 160), GROUND[kind] * (1 + seed % 3 / 10))
    if kind == "bridge":
        level[:, 60:90] = 12
    if labelled:
        level[70:78, 60:90] = 120 if kind == "bridge" else 220
    pixels = (speckle(np.random.default_rng([seed, CLASSES.index(kind)]), level.shape) * level).clip(0, 255)
    labels = (Label(CLASSES.index(kind), (60, 70, 90, 78)),) if labelled else ()
    return Scene(f"{kind} {seed}", pixels.astype(np.float32), labels)


def data_of(*scenes):
    return Dataset(CLASSES, {"train": scenes, "val": (), "test": ()})


@pytest.fixture(scope="module")
def mixed():
    labelled = [scene(kind, seed) for kind in CLASSES for seed in range(6)]
    return data_of(*labelled, scene("ship", 9, labelled=False), scene("car", 9, labelled=False))


def test_classes_share_scenes_only_if_their_settings_are_alike(mixed):
    pasted = {kind: set() for kind in CLASSES}
    for sample in sar_nb.augment(mixed, 100):
        pasted[sample.scene.split()[0]] |= {CLASSES[paste.cutout.label.category] for paste in sample.pastes}
    assert pasted == {"ship": {"ship", "boat"}, "boat": {"ship", "boat"}, "car": {"car"}, "bridge": set()}


def test_an_empty_scene_takes_the_classes_of_its_kind(mixed):
    company = Library(mixed).objects.company
    assert (company.guests("ship 9"), company.guests("car 9")) == ({0, 1}, {2})


def test_a_bridge_is_varied_where_it_stands():
    river = scene("bridge", 0)
    recipe = replace(sar_nb.Recipe.recommended(data_of(river)), scene=(), image=())
    before = river.pixels.copy()
    (sample,) = sar_nb.augment(data_of(river), 1, recipe=recipe)
    changed = sample.image != before
    assert not sample.pastes and sample.boxes.tolist() == [[60, 70, 90, 78]]
    assert changed[70:78, 60:90].mean() > 0.5 and changed.sum() == changed[70:78, 60:90].sum()
    assert np.array_equal(river.pixels, before)


def test_one_crowded_scene_does_not_supply_most_objects(mixed):
    ship = Library(mixed).cutouts[0]
    objects = tuple(replace(ship, source=source) for source in ["harbour"] * 200 + [f"sea {k}" for k in range(30)])
    pool = spread_over_sources(objects)
    assert set(pool) == set(objects) and Counter(cutout.source for cutout in pool)["harbour"] <= len(pool) / 4


def test_measured_objects_stay_with_their_kind(real_data):
    data = sar_nb.load(real_data / "rsar")
    held = {scene.name: {data.classes[label.category] for label in scene.labels} for scene in data.splits["train"]}
    pastes = [(held[sample.scene], paste.cutout) for sample in sar_nb.augment(data, 100) for paste in sample.pastes]
    strays = [cutout for kinds, cutout in pastes if data.classes[cutout.label.category] not in kinds]
    assert len(pastes) > 200 and len(strays) <= 0.05 * len(pastes)
    assert [data.classes[category] for category in Library(data).objects.company.fixed] == ["bridge"]
