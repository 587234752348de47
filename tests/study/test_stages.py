import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sar_nb.core.errors import InputError
from sar_nb.core.types import Label, Sample
from sar_nb.generate.findings import UNLABELLED, Finding, cleaned, findings_in, without
from sar_nb.generate.windows import measured_under
from sar_nb.metrics.detection import Detections
from sar_nb.study import quality
from sar_nb.study.run import Run
from sar_nb.study.stages import backgrounds, cleaning, diffusion
from sar_nb.study.stages.sources import library_of

SMALL = {"profile": "smoke", "workers": 1, "added_images": 4, "quality_images": 4, "test_images": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run.at(tmp_path_factory.mktemp("run"), **SMALL)


def changed(run, **changes):
    return Run.at(run.path, **SMALL | changes)


def test_a_stray_is_covered_and_a_scenes_own_object_keeps_its_label():
    sample = Sample(np.ones((64, 64), np.float32), (Label(0, (4, 4, 14, 14)),))
    found = Detections(np.float32([(40, 40, 50, 50)]), np.float32([0.9]), np.array([0]))
    verdicts = findings_in(sample, 0, found, threshold=0.5)
    assert [(each.reason, each.kept) for each in verdicts] == [("not found", False), (UNLABELLED, False)]
    left = without(sample, verdicts, np.zeros((64, 64), np.float32))
    assert left.objects == sample.objects and left.image[30, 30] == 1
    assert not left.image[4:14, 4:14].any() and not left.image[40:50, 40:50].any()


def test_a_stray_that_the_user_keeps_gets_a_label():
    stray = Finding(0, 0, 2, (40, 40, 50, 50), UNLABELLED, 0.9, kept=True)
    kept = cleaned(Sample(np.ones((64, 64), np.float32)), [stray], np.zeros((64, 64), np.float32))
    assert kept.image.all() and (kept.boxes.tolist(), kept.labels.tolist()) == ([[40, 40, 50, 50]], [2])


@pytest.mark.parametrize(
    "change, redone",
    [
        ({"position_weight": 5}, {backgrounds}),
        ({"strength": 0.1}, {diffusion, cleaning}),
        ({"updates": 7}, {cleaning}),
        ({"min_retention": 0.1}, {cleaning}),
        ({"max_objects": 3}, {backgrounds, diffusion, cleaning}),
        ({"workers": 5, "n": 3, "quality_images": 3}, set()),
    ],
)
def test_a_change_redoes_only_what_depends_on_it(tmp_path, change, redone):
    run = Run.at(tmp_path / "never-made", **SMALL)
    assert {
        stage
        for stage in (backgrounds, diffusion, cleaning)
        if stage.samples_stage(run).key != stage.samples_stage(changed(run, **change)).key
    } == redone
    assert not run.path.exists()


@pytest.mark.parametrize("stage, count", [(backgrounds, 4), (cleaning, 8)])
def test_stages_give_small_sets_from_training_data_alone(run, stage, count):
    samples, other = stage.samples(run), stage.samples(run, seed=1)
    training = {scene.name for scene in samples.data.splits["train"]}
    assert len(samples) == count and all(sample.sources <= training for sample in samples)
    assert not np.array_equal(samples[0].image, other[0].image) and stage.samples_stage(run).facts()["seconds"] > 0
    assert len(pickle.dumps(samples.make)) < 1000


def test_a_moved_run_makes_more_samples_without_training(run, tmp_path, monkeypatch):
    expected = diffusion.samples(run)[0].image
    shutil.copytree(run.path / "diffusion", tmp_path / "diffusion")
    shutil.copy(run.path / "run.json", tmp_path)
    monkeypatch.setattr(diffusion, "train_phase", None)
    more = diffusion.samples(Run.at(tmp_path, replace=True, **SMALL | {"added_images": 5}))
    assert len(more) == 10 and np.array_equal(more[0].image, expected)


def test_no_class_is_starved_and_rejects_leave_no_pixel(run):
    findings = [each for each in cleaning.findings(run) if each.reason != UNLABELLED]
    before, after = cleaning.reviewed(run), cleaning.samples(run)
    made, kept = (np.bincount(np.hstack([each.labels for each in chosen]), minlength=10) for chosen in (before, after))
    assert (kept >= made / 2).all() and kept.sum() == sum(each.kept for each in findings) < made.sum()
    for reject in (each for each in findings if not each.kept):
        sample, place = after[reject.sample], np.abs(before[reject.sample].parts()) == reject.number + 1
        assert np.allclose(sample.image[place], measured_under(sample, library_of(run).data)[place], rtol=1e-3)


def test_overrules_apply_to_the_samples_that_were_reviewed(run):
    reject = next(each for each in cleaning.findings(run) if not each.kept and each.reason != UNLABELLED)
    count, other_key = len(cleaning.samples(run)[reject.sample].objects), cleaning.samples_stage(run, seed=1).key
    cleaning.overrule(run, reject, keep=True)
    assert len(cleaning.samples(run)[reject.sample].objects) == count + 1
    assert (
        cleaning.samples_stage(run, seed=1).key == other_key
        and not cleaning.samples_stage(changed(run, strength=0.1)).key["more"]
    )
    cleaning.overrule(run, reject, keep=None)
    assert len(cleaning.samples(run)[reject.sample].objects) == count


@pytest.mark.parametrize("text", ["", "[1]", '{"a": {"0/0": "no"}}'])
def test_broken_overrules_are_named(tmp_path, text):
    (tmp_path / "cleaning").mkdir()
    (tmp_path / "cleaning" / "overrules.json").write_text(text)
    with pytest.raises(InputError, match="overrules.json"):
        cleaning.samples_stage(Run.at(tmp_path, **SMALL))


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
