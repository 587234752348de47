import pickle
from dataclasses import replace

import numpy as np
import pytest

from sar_nb.core.errors import InputError
from sar_nb.core.types import Dataset, Label, Scene
from sar_nb.estimate.cutouts import cutouts
from sar_nb.estimate.ground import UNKNOWN, GroundRule
from sar_nb.estimate.loading import load
from sar_nb.simulate.simulator import simulate
from sar_nb.simulate.speckle import speckle
from sar_nb.simulate.terrain import BARREN, FARM, GRASS, hills
from sar_nb.study.benchmarks.masks import box_outlines, chip_outlines, usable_sea

AFLOAT, MOORED = (170, 100, 200, 110), (60, 150, 90, 160)


def coast(seed, box=AFLOAT, sea=10.0, gain=1.0, masked=False):
    """Land on the left of column 100, sea on the right, and one ship."""
    rng, cover = np.random.default_rng(seed), np.ones((256, 256), np.uint8)
    cover[:, :100] = 0
    pixels = speckle(rng, cover.shape) * np.where(cover, sea, 70 * np.exp(0.5 * hills(rng, 256, 10)))
    pixels[box[1] : box[3], box[0] : box[2]] = 220
    return Scene(f"{seed}.png", (gain * pixels).astype(np.float32), (Label(0, box),), cover if masked else None)


def learn(scenes, covers=(), **options):
    data = Dataset(("ship",), {"train": tuple(scenes), "val": (), "test": ()}, covers=covers)
    return GroundRule.learn(data, cutouts(data), **options)


def usable(rule, scene):
    return rule.allowed[0][rule.cover(scene.pixels[:, :], scene.labels, None)]


def names(rule, category=0):
    return {rule.name(index) for index in np.flatnonzero(rule.allowed[category])}


@pytest.fixture(scope="module")
def fields():
    return simulate(chips=(2, 0, 0), scenes=(10, 0, 8))


@pytest.mark.parametrize(("sea", "gain"), [(10, 1), (0, 1), (10, 1e-5), (10, 300)])
def test_ships_get_the_sea_at_any_scale(sea, gain):
    rule = learn(coast(seed, sea=sea, gain=gain) for seed in range(3))
    ground = usable(rule, coast(9, sea=sea, gain=gain))
    assert ground[:, :100].mean() < 0.01 and ground[:, 120:].mean() > 0.95
    assert not ground[100:110, 170:200].any() and len(pickle.dumps(rule)) < 2000


def test_bright_things_no_data_and_inland_windows_are_not_usable():
    rule, scene = learn([coast(0)]), coast(1)
    scene.pixels[200:206, 200:210], scene.pixels[:30] = 200, np.nan
    assert not usable(rule, scene)[200:206, 200:210].any() and usable(rule, scene)[36:80, 120:].all()
    assert (rule.cover(scene.pixels, (), np.ones((256, 256), np.uint8))[:30] == UNKNOWN).all()
    assert not usable(rule, Scene("inland", 70 * speckle(np.random.default_rng(0), (128, 128)))).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (65, 33)])
@pytest.mark.parametrize("value", [0, 10, np.nan])
def test_any_window_gets_a_cover_of_its_shape(fields, shape, value):
    for rule in (learn([coast(0)]), GroundRule.learn(fields, cutouts(fields)), learn([])):
        cover = rule.cover(np.full(shape, value, np.float32), [Label(0, (-9, -9, 2, 2))], None)
        assert cover.shape == shape and cover.dtype == np.uint8 and cover.min() >= 240


def test_a_few_moored_ships_do_not_make_land_allowed():
    scenes = [coast(seed, MOORED if seed < 3 else AFLOAT, masked=seed < 11) for seed in range(12)]
    assert names(learn(scenes, ("0", "255"))) == {"255", "dark"}


def test_objects_that_mostly_stand_on_a_cover_are_allowed_there():
    assert "0" in names(learn([coast(seed, MOORED, masked=True) for seed in range(4)], ("0", "255")))


def test_allowed_cover_overrides_and_names_what_it_does_not_know():
    scenes, covers = [coast(0, masked=True)], ("land", "sea")
    assert names(learn(scenes, covers, allowed_cover={"ship": ["land", "rough"]})) == {"land", "rough"}
    with pytest.raises(InputError, match="allowed_cover.*class 'boat'.*'ship'"):
        learn(scenes, covers, allowed_cover={"boat": ["sea"]})
    with pytest.raises(InputError, match="allowed_cover.*land cover 'see'.*'sea'"):
        learn(scenes, covers, allowed_cover={"ship": ["see"]})


def test_chips_choose_covers_by_their_looks_when_names_say_nothing(fields):
    data = replace(fields, covers=tuple("01234567"))
    assert names(GroundRule.learn(data, cutouts(data))) == {str(BARREN), str(GRASS), str(FARM), "open"}


def test_vehicles_get_the_open_fields_even_if_their_masks_mark_no_shadow(fields):
    train = [replace(s, cover=None, parts=s.parts[:, :] % 2 if s.chip else None) for s in fields.splits["train"]]
    data = fields.with_train(tuple(train), "")
    rule = GroundRule.learn(data, cutouts(data))
    ground = np.stack([usable(rule, scene) for scene in fields.splits["test"]])
    truth = np.isin([scene.cover[:, :] for scene in fields.splits["test"]], (BARREN, GRASS, FARM))
    assert truth[ground].mean() > 0.95 and ground[truth].mean() > 0.7


def test_each_class_gets_its_own_surface():
    scenes = [coast(seed) for seed in range(4)]
    for number, scene in enumerate(scenes):
        scene.pixels[:, :100] = 60 * speckle(np.random.default_rng(number), (256, 100))
        scene.pixels[50:60, 30:45] = 220
        scenes[number] = replace(scene, labels=(*scene.labels, Label(1, (30, 50, 45, 60))))
    data = Dataset(("ship", "silo"), {"train": tuple(scenes)})
    rule = GroundRule.learn(data, cutouts(data))
    ships, silos = rule.allowed[:, rule.cover(scenes[0].pixels, scenes[0].labels, None)]
    assert not ships[:, :96].any() and not silos[:, 104:].any() and silos[:, :100].mean() > 0.7


def test_the_targets_on_measured_ships(real_data):
    data = load(real_data / "ssdd")
    measures = box_outlines(data.splits["test"][::3]) | usable_sea(data, data.splits["test"], data.covers.index("255"))
    assert measures["box: IoU of outline"][0] >= 0.76
    assert measures["coast: share of usable ground that is sea"][0] >= 0.97
    assert measures["coast: share of sea kept"][0] >= 0.75
    assert measures["open sea: share kept"][0] >= 0.9


def test_the_target_on_measured_vehicles(real_data):
    chips = [scene for scene in load(real_data / "mstar").splits["test"] if scene.chip]
    assert chip_outlines(chips[::8])["chip: IoU of target and shadow"][0] >= 0.73


def test_smooth_land_beside_a_ship_in_a_canal_is_not_water():
    pixels = 90 * speckle(np.random.default_rng(0), (256, 256))
    pixels[99:111] /= 9
    pixels[100:110, 170:200] = 220
    assert not usable(learn([coast(0)]), Scene("canal", pixels, (Label(0, AFLOAT),)))[:90].any()


class Vast:
    """A raster of 20,000 pixels a side that repeats one tile, and refuses to be read whole."""

    shape = (20_000, 20_000)

    def __init__(self, tile):
        self.tile = tile

    def __getitem__(self, window):
        rows, columns = (np.arange(20_000)[side] % 256 for side in window)
        assert len(rows) <= 1024 and len(columns) <= 1024
        return self.tile[np.ix_(rows, columns)]


def test_a_vast_scene_is_read_by_window():
    tile = coast(0, masked=True)
    labels = tuple(tile.labels[0].moved(256 * step, 512 * step) for step in range(30))
    assert names(learn([Scene("vast.tif", Vast(tile.pixels), labels, Vast(tile.cover))], ("0", "1"))) == {"1", "dark"}
