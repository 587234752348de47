"""Properties that every recipe keeps, on vehicles and on ships."""

import hashlib
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from harbour import SEA, harbour
from hypothesis import given
from hypothesis import strategies as st

import sar_nb
from sar_nb.core.errors import InputError
from sar_nb.core.regions import around
from sar_nb.core.types import Label
from sar_nb.core.warps import warp_image, warp_label
from sar_nb.core.windows import Window, cover_with
from sar_nb.simulate.simulator import simulate
from sar_nb.synthesis.blending import OccupancyMap, blend_in
from sar_nb.synthesis.constraints import samples_by, scatter
from sar_nb.synthesis.library import Library, coupling
from sar_nb.synthesis.offset import label_offset
from sar_nb.synthesis.poses import MARGIN_PX
from sar_nb.synthesis.rasterization import box_statistics, mirror_pad, rasterize
from sar_nb.synthesis.settings import Placement
from sar_nb.synthesis.synthesizer import Synthesizer
from sar_nb.synthesis.traits import Traits, down_range_of
from sar_nb.synthesis.transforms.sidelobes import Sidelobes
from sar_nb.synthesis.views import viewed

RECIPES = ["sl", "random", "recommended"]
everywhere = pytest.mark.parametrize("kind", ["vehicles", "ships"])
indices = st.integers(0, 10**6 - 1)


@cache
def samples_of(kind, recipe):
    data = simulate(scenes=(6, 1, 1)) if kind == "vehicles" else harbour(border=9)
    size = 256 if kind == "vehicles" else 160
    if recipe == "baseline":
        return samples_by(scatter, Library(data, Placement(size=size)), 10**6, 0, "baseline")
    without = "exposure,sidelobes" if recipe == "recommended" else None
    return sar_nb.augment(data, 10**6, recipe=recipe, size=size, without=without)


def scene_under(sample, samples, layer="pixels", method=cv2.INTER_LINEAR):
    scene = next(scene for scene in samples.data.splits["train"] if scene.name == sample.scene)
    warp = cv2.invertAffineTransform(np.array(sample.to_scene, float))
    return warp_image(getattr(scene, layer)[:, :], warp, *sample.image.shape[::-1], method)


def near_cut_objects(sample, samples):
    scene = next(scene for scene in samples.data.splits["train"] if scene.name == sample.scene)
    warp = cv2.invertAffineTransform(np.array(sample.to_scene, float))
    near = np.zeros(sample.image.shape, bool)
    for label in scene.labels:
        moved = warp_label(label, warp)
        if moved.clipped(*near.shape) is not moved:
            near[around(near, moved.box, 5)] = True
    return near


def footprints(sample):
    masks = np.zeros((len(sample.pastes), *sample.image.shape), bool)
    for mask, paste in zip(masks, sample.pastes):
        here, there = paste.overlap(*sample.image.shape)
        mask[here] = paste.cutout.footprint[there]
    return masks


@given(st.integers(0, 2**32), st.integers(3, 24), st.integers(1, 70), st.integers(1, 70))
def test_box_statistics_follow_their_definitions(seed, side, height, width):
    padded = mirror_pad(np.random.default_rng(seed).random((height, width)) < 0.8, side)
    occupancy, dispersion = box_statistics(padded, side)
    for row, column in np.ndindex(occupancy.shape):
        points = np.argwhere(padded[row * side : (row + 1) * side, column * side : (column + 1) * side])
        assert occupancy[row, column] == len(points) / side**2
        if len(points):
            assert dispersion[row, column] == pytest.approx(points.var(0).sum() / (len(points) / 6))


def test_a_scene_without_usable_ground_has_no_box():
    assert len(rasterize(np.zeros((50, 80), bool), 16).corners) == 0


@given(st.integers(1, 700), st.integers(64, 300), st.integers(0, 60))
def test_windows_cover_a_scene_with_their_overlap(length, size, overlap):
    windows = cover_with((10, length), size, overlap)
    assert windows[0].x == 0 and windows[-1].x + windows[-1].width == length
    assert all(first.x + first.width - second.x >= overlap for first, second in zip(windows, windows[1:]))


@everywhere
@pytest.mark.parametrize("recipe", [*RECIPES, "baseline"])
@given(index=indices)
def test_every_box_is_tight_around_its_object(kind, recipe, index):
    sample = samples_of(kind, recipe)[index]
    parts, own = sample.parts(), len(sample.objects) - len(sample.pastes)
    assert sample.pastes
    for number, (paste, label) in enumerate(zip(sample.pastes, sample.objects[own:]), own + 1):
        x, y, width, height = cv2.boundingRect((parts == number).view(np.uint8))
        assert label.box == (x, y, x + width, y + height)
        assert (parts == number).sum() >= 0.5 * paste.cutout.target.sum()
        here, there = paste.overlap(*parts.shape)
        expected = np.minimum(paste.cutout.pixels[there] * paste.gain, 255)
        inside = paste.cutout.footprint[there]
        if (kind, recipe) == ("ships", "recommended"):  # dim pixels follow the new sea
            inside = inside & (paste.cutout.pixels[there] >= paste.cutout.brightness)
        assert np.allclose(sample.image[here][inside], expected[inside], atol=0.01)


@everywhere
@pytest.mark.parametrize("recipe", [*RECIPES, "baseline"])
@given(index=indices)
def test_nothing_changes_but_labelled_pastes_and_they_cover_no_object(kind, recipe, index):
    samples = samples_of(kind, recipe)
    sample = samples[index]
    under, masks = scene_under(sample, samples), footprints(sample)
    rim = 2 * MARGIN_PX + 3 if recipe == "recommended" else 1
    pasted = cv2.dilate(masks.any(0).view(np.uint8), np.ones((rim, rim), np.uint8)).view(bool)
    same = np.isclose(sample.image, under, atol=0.5, equal_nan=True)
    same |= near_cut_objects(sample, samples)  # a sliver of one is covered with ground
    assert same[2:-2, 2:-2][~pasted[2:-2, 2:-2]].all()
    assert masks.sum(0).max() == 1 and not np.isnan(sample.image[masks.any(0)]).any()
    for label in sample.objects[: -len(sample.pastes)]:
        box = Label(0, label.box).mask(*same.shape)
        assert same[2:-2, 2:-2][box[2:-2, 2:-2]].all() and not (masks & box).any()


@pytest.mark.parametrize("recipe", RECIPES)
@given(index=indices)
def test_every_visible_ship_has_a_box(recipe, index):
    samples = samples_of("ships", recipe)
    sample = samples[index]
    boxed = np.any([Label(0, label.box).mask(*sample.image.shape) for label in sample.objects], axis=0)
    near = cv2.dilate(boxed.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    at_sea = cv2.erode((scene_under(sample, samples, "cover", cv2.INTER_NEAREST) == SEA).view(np.uint8), None)
    assert not (sample.image[at_sea.view(bool) & ~near] > 150).any()


@pytest.mark.parametrize(("recipe", "least", "most"), [("sl", 0.98, 1), ("recommended", 0.98, 1), ("random", 0, 0.95)])
def test_objects_are_centred_on_allowed_cover(recipe, least, most):
    samples, on_sea = samples_of("ships", recipe), []
    for sample in samples[:150]:
        cover = scene_under(sample, samples, "cover", cv2.INTER_NEAREST)
        centres = sample.boxes[-len(sample.pastes) :].reshape(-1, 2, 2).mean(1).astype(int)
        on_sea += [cover[y, x] == SEA for x, y in centres]
    assert least <= np.mean(on_sea) <= most


@pytest.mark.parametrize("recipe", ["sl", "recommended"])
def test_each_class_keeps_to_its_own_cover(recipe):
    data = simulate(scenes=(12, 1, 1))
    chosen, cover = data.classes[0], data.covers.index("farmland")
    samples, found = sar_nb.augment(data, 60, recipe=recipe, allowed_cover={chosen: ["farmland"]}), []
    for sample in samples:
        under = scene_under(sample, samples, "cover", cv2.INTER_NEAREST)
        centres = sample.boxes[sample.labels == 0].reshape(-1, 2, 2).mean(1).astype(int)
        found += [under[y, x] for x, y in centres]
    assert set(found) == {cover}


@everywhere
@pytest.mark.parametrize("recipe", RECIPES)
def test_only_training_data_is_used(kind, recipe):
    samples = samples_of(kind, recipe)
    assert set().union(*(sample.sources for sample in samples[:60])) <= {s.name for s in samples.data.splits["train"]}


def test_a_sample_depends_on_its_seed_and_index_alone():
    data = harbour()
    forward, backward, other = (sar_nb.augment(data, 9, seed) for seed in (3, 3, 4))
    assert all(np.array_equal(a.image, b.image) for a, b in zip(list(forward), list(backward[::-1])[::-1]))
    assert not any(np.array_equal(a.image, b.image) for a, b in zip(forward, other))


def test_the_number_of_workers_changes_no_byte(tmp_path):
    samples, digests = sar_nb.augment(harbour(), 600, size=96), []
    for workers in (1, 3):
        out = sar_nb.save(samples, tmp_path / str(workers), workers=workers)
        files = sorted(path for path in out.rglob("*.*") if path.is_file())
        digests.append([(path.relative_to(out), hashlib.sha256(path.read_bytes()).digest()) for path in files])
    assert digests[0] == digests[1]


def test_coupling_tells_a_shared_scale_from_a_stretch_for_each_scene():
    ships = Library(harbour()).cutouts
    gains = np.geomspace(0.3, 3, len(ships))
    rough_seas = [replace(ship, clutter=ship.clutter * gain) for ship, gain in zip(ships, gains)]
    stretched = [replace(ship, pixels=ship.pixels * np.float32(gain)) for ship, gain in zip(rough_seas, gains)]
    assert coupling(rough_seas, 0.1) < 0.1 and coupling(stretched, 0.1) > 0.9


def test_the_recipe_sets_itself_from_the_objects():
    vehicles = Library(simulate()).cutouts
    turned = [
        replace(item, **{name: getattr(item, name).T.copy() for name in ("pixels", "target", "shadow")})
        for item in vehicles
    ]
    assert (down_range_of(vehicles), down_range_of(turned)) == ((0, -1), (-1, 0))
    ships = Traits.of(Library(harbour()))
    assert ships.down_range is None and ships.variety > Traits.of(Library(simulate())).variety


def test_sidelobes_only_add_and_spare_measured_objects():
    library, grown = Library(harbour(), Placement(size=160)), 0
    for seed in range(20):
        occupied, rng = OccupancyMap(library.background(seed), library), np.random.default_rng(seed)
        for cutout in library.objects.draw(rng, 6):
            blend_in(occupied, cutout, 4, rng)
        before = occupied.image.copy()
        after = Sidelobes(share=1).apply(occupied.sample(), Traits.of(library), rng).image
        assert (after >= before - 1e-3).all() and after.max() <= 255
        assert all((after == before)[label.mask(*before.shape)].all() for label in occupied.background.labels)
        grown += (after > before + 20).sum()
    assert grown > 1000


def test_a_ship_from_a_dark_sea_brings_no_halo():
    library, rng = Library(harbour(), Placement(size=160)), np.random.default_rng(0)
    ship, levels = library.cutouts[-1], []
    dark = replace(ship, pixels=np.where(ship.target, ship.pixels, ship.pixels / 5), clutter=ship.clutter / 5)
    for index in range(20):
        occupied = OccupancyMap(library.background(index), library)
        if blend_in(occupied, dark, 0, rng):
            here, there = occupied.pastes[0].overlap(*occupied.image.shape)
            margin = (dark.footprint & ~dark.target)[there]
            levels.append(occupied.image[here][margin].mean() / occupied.background.pixels[here][margin].mean())
    assert np.median(levels) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("without, expected", [((), -1), (("offset",), 0)])
def test_mirrored_looks_keep_the_labels_offset(without, expected):
    library = Library(simulate())
    objects = [replace(item, target=np.roll(item.target, -1, 1)) for item in library.cutouts]
    vars(library)["objects"] = replace(library.objects, cutouts=tuple(objects))
    synthesizer, rng = (
        Synthesizer(sar_nb.Recipe.recommended(library).without(*without), library),
        np.random.default_rng(0),
    )
    looks = [synthesizer.look(item, rng) for item in 4 * objects]
    assert label_offset(looks)[0] == pytest.approx(expected, abs=0.3)


def test_a_flipped_scene_keeps_its_labels_offset():
    background = Library(harbour()).background(0)
    (height, width), (x0, y0, x1, y1) = background.pixels.shape, background.labels[0].box
    flipped = viewed(background, np.array([[-1.0, 0, width], [0, 1, 0]]), Window(0, 0, width, height), (-0.5, 0.5))
    assert flipped.labels[0].box == pytest.approx((width - x1 - 1, y0, width - x0 - 1, y1))


def test_data_without_objects_or_room_is_refused():
    data = harbour()
    bare = data.with_train(tuple(replace(scene, labels=()) for scene in data.splits["train"]), "bare")
    with pytest.raises(InputError, match="no labelled object"):
        sar_nb.augment(bare)
    with pytest.raises(InputError, match="no training scene has room"):
        sar_nb.augment(data, recipe="sl", box_size=600)
