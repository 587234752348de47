import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import poly_mmd

from sar_nb import cleaning, diffusion, pix2pix, quality
from sar_nb.base.errors import InputError
from sar_nb.base.folder import Run
from sar_nb.data.types import Label, Sample
from sar_nb.generators.findings import UNLABELLED, findings_in, without
from sar_nb.generators.windows import materials_of, measured_under
from sar_nb.metrics.detection import Detections
from sar_nb.metrics.images import frechet_distance, kernel_distance

SMALL = {"profile": "smoke", "workers": 1, "added_images": 4, "quality_images": 4, "test_images": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run.at(tmp_path_factory.mktemp("run"), **SMALL)


def changed(run, **changes):
    return Run.at(run.path, **SMALL | changes)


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


def test_a_stray_is_covered_and_a_scenes_own_object_keeps_its_label():
    sample = Sample(np.ones((64, 64), np.float32), (Label(0, (4, 4, 14, 14)),))
    found = Detections(np.float32([(40, 40, 50, 50)]), np.float32([0.9]), np.array([0]))
    verdicts = findings_in(sample, 0, found, threshold=0.5)
    assert [(each.reason, each.kept) for each in verdicts] == [("not found", False), (UNLABELLED, False)]
    cleaned = without(sample, verdicts, np.zeros((64, 64), np.float32))
    assert cleaned.objects == sample.objects and cleaned.image[30, 30] == 1
    assert not cleaned.image[4:14, 4:14].any() and not cleaned.image[40:50, 40:50].any()


@pytest.mark.parametrize(
    "change, redone",
    [
        ({"position_weight": 5}, {pix2pix}),
        ({"strength": 0.1}, {diffusion, cleaning}),
        ({"updates": 7}, {cleaning}),
        ({"min_retention": 0.1}, {cleaning}),
        ({"max_objects": 3}, {pix2pix, diffusion, cleaning}),
        ({"workers": 5, "n": 3, "quality_images": 3}, set()),
    ],
)
def test_a_change_redoes_only_what_depends_on_it(tmp_path, change, redone):
    run = Run.at(tmp_path / "never-made", **SMALL)
    assert {
        stage for stage in (pix2pix, diffusion, cleaning) if stage.key(run) != stage.key(changed(run, **change))
    } == redone
    assert not run.path.exists()


@pytest.mark.parametrize("stage, count", [(pix2pix, 4), (cleaning, 8)])
def test_stages_give_small_sets_from_training_data_alone(run, stage, count):
    samples, other = stage.stage(run), stage.stage(run, seed=1)
    training = {scene.name for scene in samples.data.splits["train"]}
    assert len(samples) == count and all(sample.sources <= training for sample in samples)
    assert not np.array_equal(samples[0].image, other[0].image) and stage.seconds(run) > 0
    assert len(pickle.dumps(samples.make)) < 1000


def test_a_moved_run_makes_more_samples_without_training(run, tmp_path, monkeypatch):
    expected = diffusion.stage(run)[0].image
    shutil.copytree(run.path / "diffusion", tmp_path / "diffusion")
    shutil.copy(run.path / "run.json", tmp_path)
    monkeypatch.setattr(diffusion, "train_phase", None)
    more = diffusion.stage(Run.at(tmp_path, **SMALL | {"added_images": 5}))
    assert len(more) == 10 and np.array_equal(more[0].image, expected)


def test_no_class_is_starved_and_rejects_leave_no_pixel(run):
    findings = [each for each in cleaning.findings(run) if each.reason != UNLABELLED]
    before, after = cleaning.reviewed(run), cleaning.stage(run)
    made, kept = (np.bincount(np.hstack([each.labels for each in chosen]), minlength=10) for chosen in (before, after))
    assert (kept >= made / 2).all() and kept.sum() == sum(each.kept for each in findings) < made.sum()
    for reject in (each for each in findings if not each.kept):
        sample, place = after[reject.sample], np.abs(before[reject.sample].parts()) == reject.number + 1
        assert np.allclose(sample.image[place], measured_under(sample, materials_of(run).data)[place], rtol=1e-3)


def test_overrules_apply_to_the_samples_that_were_reviewed(run):
    reject = next(each for each in cleaning.findings(run) if not each.kept and each.reason != UNLABELLED)
    count, other_key = len(cleaning.stage(run)[reject.sample].objects), cleaning.key(run, seed=1)
    cleaning.overrule(run, reject, keep=True)
    assert len(cleaning.stage(run)[reject.sample].objects) == count + 1
    assert cleaning.key(run, seed=1) == other_key and not cleaning.key(changed(run, strength=0.1))["overrules"]
    cleaning.overrule(run, reject, keep=None)
    assert len(cleaning.stage(run)[reject.sample].objects) == count


@pytest.mark.parametrize("text", ["", "[1]", '{"a": {"0/0": "no"}}'])
def test_broken_overrules_are_named(tmp_path, text):
    (tmp_path / "cleaning").mkdir()
    (tmp_path / "cleaning" / "overrules.json").write_text(text)
    with pytest.raises(InputError, match="overrules.json"):
        cleaning.key(Run.at(tmp_path, **SMALL))


def test_the_table_says_what_it_left_out(run, tmp_path, monkeypatch):
    monkeypatch.setattr("timm.create_model", None)
    quality.publish(run, tmp_path / "quality.csv")
    rows = {row["method"]: row for row in quality.stage(run)}
    assert {"original", "cyclegan", "pix2pix", "bicyclegan", "ddpm", "sl", "ba", "ge-unfiltered", "ge", "all"} <= {
        *rows
    }
    assert rows["all"]["n"] == 4 and all(row["FID"] is None for row in rows.values())
    assert rows["sl"]["novelty"] < 0.01 and rows["ge"]["novelty"] > 0.5
    assert len((tmp_path / "quality.csv").read_text().splitlines()) == len(rows) + 1
    (note,) = quality.left_out(run)
    assert "FID" in note and len(quality.left_out(replace(run, params=run.params.but(rivals=False)))) == 2
