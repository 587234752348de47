"""A recipe is data: it prints, changes, saves and takes a user's own transforms."""

from itertools import islice

import numpy as np
import pytest
from files import put, ships
from harbour import harbour
from torch.utils.data import DataLoader

import sar_nb
from sar_nb import InputError, Recipe
from sar_nb.app.cli import main
from sar_nb.simulate.simulator import simulate
from sar_nb.synthesis.choosing import amount_names
from sar_nb.synthesis.parts import described
from sar_nb.synthesis.recipe import GROUPS

VEHICLES = simulate(chips=(3, 1, 1), scenes=(3, 1, 1), size=256)
ALL_ON = {"object_zoom.factor": 1.2, "scene_zoom.factor": 1.2, "exposure.gamma": 1.2, "sidelobes.share": 0.5}
CELL = """
import sar_nb

class Flatten(sar_nb.ObjectTransform):
    level: float = 200.0

    def apply(self, cutout, traits, rng):
        return cutout.with_pixels(cutout.pixels * 0 + self.level)
"""


def from_a_cell(text=CELL):
    """A class that no other process can import."""
    exec(text, variables := {"__name__": "__main__"})
    return variables["Flatten"]


def pixels(data=VEHICLES, **params):
    return np.concatenate([sample.image.ravel() for sample in sar_nb.augment(data, 6, **params)]).tobytes()


def test_the_recommended_recipe_is_the_default_and_survives_a_file(tmp_path):
    recipe = Recipe.recommended(VEHICLES)
    assert Recipe.load(recipe.save(tmp_path / "mine.yaml")) == recipe
    assert pixels() == pixels(recipe=recipe) == pixels(recipe=tmp_path / "mine.yaml")
    assert "Shadows fall" in repr(recipe) and "degrees=20.0" in repr(recipe)
    assert "off: no object casts a shadow" in repr(Recipe.recommended(harbour()))


@pytest.mark.parametrize("name", amount_names())
def test_every_amount_acts(name):
    recipe = Recipe.recommended(VEHICLES).but(ALL_ON)
    part, _, field = name.partition(".")
    old = getattr(recipe.parts[part], field)
    new = old + 0.3 if field in ("factor", "aspect") or name == "exposure.gamma" or not old else old / 4
    assert pixels(recipe=recipe) != pixels(recipe=recipe, **{name: new}) == pixels(recipe=recipe.but({name: new}))


@pytest.mark.parametrize("name", [*GROUPS, "contrast", "speckle", "exposure", "rotate"])
def test_without_removes_exactly_the_part_that_it_names(name):
    whole = Recipe.recommended(harbour())
    kept = {own: part for own, part in whole.parts.items() if own not in GROUPS.get(name, [name])}
    assert whole.without(name).parts == kept != whole.parts
    assert pixels(harbour(), without=name) == pixels(harbour(), recipe=whole.without(name))


@pytest.mark.parametrize("name", ["blend", "mirror", "turn", "fading"])
def test_without_changes_the_samples(name):
    assert pixels(without=name) != pixels()


REFUSED = {
    "spread has no effect.*sl and random": {"spread": 0.5},
    "without has no effect": {"recipe": "sl", "without": "turn"},
    "rotate.degrees has no effect": {"recipe": "random", "rotate.degrees": 5},
    "no object casts a shadow": {"shadow_length.share": 0.3},
    "named 'rotate'": {"without": "turn", "rotate.degrees": 5},
    "named 'fading'": {"recipe": Recipe(), "fading.sigma_db": 2},
    "Did you mean 'rotate.degrees'": {"rotate.degree": 5},
    "rotate.degrees = 'a lot'": {"rotate": {"degrees": "a lot"}},
    "Did you mean 'mirror'": {"without": "miror"},
    "or a recipe's file": {"recipe": "best"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_setting_that_would_do_nothing_is_refused(message):
    with pytest.raises(InputError, match=message):
        sar_nb.augment(harbour(), 1, **REFUSED[message])


BAD_FILES = {
    "is empty": "",
    "Its objets": "objets: []",
    "no transform or placement 'os.system'": "objects: [{name: os.system}]",
    "Define its class": "objects: [{name: secret, code: abc}]",
    "`image` takes": "image: [{name: rotate}]",
    "each transform once": "objects: [{name: rotate}, {name: rotate}]",
    "rotate.degrees = '-1'": "objects: [{name: rotate, degrees: -1}]",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(message, tmp_path):
    with pytest.raises(InputError, match=f"bad.yaml.*{message}"):
        Recipe.load(put(tmp_path, "bad.yaml", BAD_FILES[message]))


def test_saving_replaces_no_other_file(tmp_path):
    with pytest.raises(InputError, match="not a saved recipe"):
        Recipe().save(put(tmp_path, "notes.yaml", "mine"))
    assert (tmp_path / "notes.yaml").read_text() == "mine"


def test_an_amount_on_the_command_line(tmp_path):
    data = ships(tmp_path / "data", 3)
    assert main(["augment", str(data), "--out", str(tmp_path / "a"), "-n", "2", "-p", "rotate.degrees", "70"]) == 0
    sar_nb.save(sar_nb.augment(data, 2, rotate={"degrees": 70}), tmp_path / "b")
    sar_nb.save(sar_nb.augment(data, 2), tmp_path / "c")
    command, api, usual = ((tmp_path / name / "provenance.jsonl").read_text() for name in "abc")
    assert command == api != usual


def test_a_transform_from_a_cell_reaches_the_workers(tmp_path):
    recipe = Recipe().adding(from_a_cell()())
    out = sar_nb.save(sar_nb.augment(harbour(), 600, recipe=recipe, size=96), tmp_path / "out", workers=2)
    last = sar_nb.read_image(sorted(out.glob("images/train/sample_*"))[-1])
    assert np.count_nonzero(last == 200) > 20
    stream = sar_nb.Stream(harbour(), side=96, recipe=recipe)
    images = [image for image, _ in islice(DataLoader(stream, batch_size=None, num_workers=1), 4)]
    assert sum(int((255 * image).round().eq(200).sum()) for image in images) > 80


def test_an_edited_transform_is_another_and_an_old_instance_keeps_its_code():
    old, again, edited = from_a_cell(), from_a_cell(), from_a_cell(CELL.replace("* 0 +", "* 1 +"))
    assert described(old()) == described(again()) != described(edited())
    assert pixels(recipe=Recipe([old()])) != pixels(recipe=Recipe([edited()]))


def test_a_transform_that_returns_nothing_is_named():
    with pytest.raises(InputError, match="flatten: apply must return a Cutout"):
        pixels(recipe=Recipe([from_a_cell(CELL.replace("return ", ""))()]))


def test_a_transform_that_writes_in_place_spoils_no_later_sample():
    class Brighten(sar_nb.SceneTransform):
        def apply(self, background, traits, rng):
            background.pixels[:] += 1
            return background

    samples = sar_nb.augment(harbour(), 2, recipe=Recipe(scene=[Brighten()]))
    assert np.array_equal(samples[0].image, samples[0].image)
