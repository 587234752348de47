"""The protocol, the arms and the training loop."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from harbour import harbour

import sar_nb
from sar_nb.core.errors import Diverged, InputError
from sar_nb.core.sequences import measured
from sar_nb.core.types import Label
from sar_nb.detect import detector_training, pyramid, training
from sar_nb.detect.design import Design
from sar_nb.detect.detector_training import batch_at, train_detector
from sar_nb.detect.settings import Training
from sar_nb.io.splitting import with_held_out
from sar_nb.study.ablations import in_words, paired
from sar_nb.study.arms.arm import Cell
from sar_nb.study.arms.with_ultralytics import Ultralytics
from sar_nb.study.audit import empty_pastes, erased_targets
from sar_nb.study.benchmarks.tables import check_protocol
from sar_nb.study.cells import cell_stage, job_of
from sar_nb.study.params import Params
from sar_nb.study.protocol import Study, study_of
from sar_nb.study.run import Run
from sar_nb.synthesis.feeds import STRENGTHS, FromSet, Leak, basic_crop, random_crop, trainable

CPU = torch.device("cpu")


def harbour_feed(**options):
    data = harbour()
    design = Design("yolov5", data.classes, crop=96)
    return design, FromSet(measured(data, data.splits["train"]), trainable(data), design.framing, **options)


def test_arms_and_seeds_get_different_batches(smoke_copy):
    run = Run.open(smoke_copy)
    arms = ["baseline", "random", "sl", "sl+ba", "all", "recommended", "learned"]
    cells = [Cell("yolov5", arm, 0) for arm in arms] + [
        Cell("yolov5", arm, 1) for arm in ("baseline", "sl", "recommended")
    ]
    cells += [Cell("yolov5", "basic", 0, setting) for setting in STRENGTHS] + [
        Cell("yolov5", "ultralytics", 0, "light")
    ]
    batches = {cell: batch_at(job_of(run, cell).feed, 8, cell.seed, 0)[0] for cell in cells}
    assert not [pair for pair in combinations(cells, 2) if torch.equal(*map(batches.get, pair))]
    assert all(torch.equal(batch_at(job_of(run, cell).feed, 8, cell.seed, 0)[0], batches[cell]) for cell in cells)
    assert [len(job_of(run, Cell("yolov5", arm, 0)).feed.samples) for arm in arms[:5]] == [16, 24, 24, 32, 48]


@pytest.mark.parametrize("how", ["random", *STRENGTHS, "ultralytics"])
def test_crops_keep_their_boxes_on_the_ships(how):
    crop = partial(basic_crop, strength=STRENGTHS[how]) if how in STRENGTHS else random_crop
    _, feed = harbour_feed(crop=crop)
    feed, rng = Ultralytics(feed, "medium") if how == "ultralytics" else feed, np.random.default_rng(0)
    crops = [feed(rng) for _ in range(60)]
    bright = [(c.image[Label(0, label.box).mask(96, 96)] > 110).mean() for c in crops for label in c.objects]
    assert len(bright) > 20 and np.median(bright) > 0.45 and np.mean(np.array(bright) > 0.15) > 0.9


def test_a_sample_that_derives_from_held_out_data_stops_the_training():
    data = harbour()
    design, rng = Design("yolov5", data.classes).framing, np.random.default_rng(0)
    sample = sar_nb.augment(data, 1)[0]
    stolen = replace(sample.pastes[0], cutout=replace(sample.pastes[0].cutout, source="test/0.png"))
    twin = replace(data.splits["test"][0], name="train/twin.png")
    doubled = data.with_train((*data.splits["train"], twin), "doubled")
    assert FromSet([sample], trainable(doubled), design)(rng).image.shape == (192, 192)
    for bad in (
        replace(sample, pastes=(stolen,)),
        replace(sample, scene="val/1.png"),
        replace(sample, scene=twin.name),
    ):
        with pytest.raises(Leak, match="not training data"):
            FromSet([bad], trainable(doubled), design)(rng)


@pytest.mark.parametrize("missing", [("val",), ("test",), ("val", "test")])
def test_missing_splits_are_made_without_overlap(missing):
    data = harbour()
    data = replace(data, splits={**data.splits, **dict.fromkeys(missing, ())})
    splits = with_held_out(data).splits
    assert all(splits.values()) and (len(splits["train"]) == 6) == (len(missing) == 1)
    assert sorted(s.name for split in splits.values() for s in split) == sorted(
        s.name for split in data.splits.values() for s in split
    )


def test_an_interrupted_training_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(detector_training, "fit", partial(training.fit, checkpoint_seconds=0))
    (design, feed), schedule, drawn = harbour_feed(), Training(updates=6, batch=2), []

    def counted(rng):
        drawn.append(None)
        if len(drawn) == 8:
            raise KeyboardInterrupt
        return feed(rng)

    whole, _ = train_detector(design, feed, schedule, 0, CPU)
    with pytest.raises(KeyboardInterrupt):
        train_detector(design, counted, schedule, 0, CPU, tmp_path)
    resumed, _ = train_detector(design, counted, schedule, 0, CPU, tmp_path)
    assert len(drawn) == 8 + 3 * 2
    assert all(
        torch.equal(*pair) for pair in zip(whole.network.state_dict().values(), resumed.network.state_dict().values())
    )


def test_a_nan_loss_is_an_error():
    with pytest.raises(Diverged, match="not a number"):
        train_detector(*harbour_feed(), Training(updates=6, batch=2, learning_rate=1e30), 0, CPU)


def test_without_a_network_a_resnet_starts_from_scratch_and_says_so(monkeypatch, caplog):
    def offline(*_):
        raise FileNotFoundError

    monkeypatch.setattr(pyramid, "hf_hub_download", offline)
    network = Design("retinanet", ("ship",)).network(CPU, pretrained=True)
    assert not network.pretrained and "from scratch" in caplog.text
    assert all(weight.requires_grad for weight in network.parameters())


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"workers": 5, "n": 3, "format": "coco"}, ""),
        ({"strength": 0.1}, "all"),
        ({"without": "turn"}, "recommended"),
        ({"spread": 0.5}, "sl all"),
        ({"occupancy": 0.5}, " ".join(Params.of(profile="smoke").arms)),
        ({"updates": 9}, " ".join(Params.of(profile="smoke").arms)),
    ],
)
def test_a_parameter_redoes_only_the_cells_that_depend_on_it(change, redone, tmp_path):
    before, after = Run.at(tmp_path, profile="smoke"), Run.at(tmp_path, profile="smoke", **change)
    cells = [Cell("yolov5", arm, 0) for arm in before.params.arms]
    assert [cell.arm for cell in cells if cell_stage(before, cell).key != cell_stage(after, cell).key] == redone.split()


def test_verdicts_claim_only_what_the_interval_shows():
    assert in_words(paired([55, 56, 57], [50, 50, 50])) == "a gain, +6.0 AP (95% interval +3.5 to +8.5)"
    assert in_words(paired([50, 50, 50], [55, 56, 57])).startswith("a loss")
    assert in_words(paired([55, 50, 57], [50, 50, 50])).startswith("no detectable gain")
    assert "cannot tell" in in_words(paired([70], [50]))


def test_seeds_that_agree_by_chance_prove_no_tiny_gain():
    assert in_words(paired([41.005, 41.199], [40.956, 41.149])).startswith("no detectable gain")
    assert in_words(paired([56, 57], [50, 51])) == "a gain, +6.0 AP (95% interval +5.5 to +6.5)"


def test_the_audit_shows_no_object():
    study = Study(sar_nb.load(), Params.of(profile="smoke"))
    peaks = [
        [
            np.percentile(sample.image[Label(0, label.box).mask(*sample.image.shape)], 95) / np.median(sample.image)
            for sample in samples
            for label in sample.objects
        ]
        for samples in (study.tests["real"], empty_pastes(study, 4), erased_targets(study, 8))
    ]
    assert np.median(peaks[0]) > 1.3 * max(map(np.median, peaks[1:]))


def test_a_benchmark_refuses_a_changed_protocol():
    check_protocol(Params.of(profile="cpu", benchmark="mstar-10", seeds=1))
    with pytest.raises(InputError, match="fixes updates"):
        check_protocol(Params.of(profile="cpu", benchmark="mstar-10", updates=9))


def test_mstar_10_is_built_as_defined(real_data, tmp_path):
    study = study_of(Run.at(tmp_path, real_data / "mstar", benchmark="mstar-10"))
    listed = set((real_data / "mstar/lists/10-shot.txt").read_text().split())
    assert {cutout.source for cutout in study.library.cutouts} == listed
    assert [len(s) for s in (study.baseline, study.val, *study.tests.values())] == [1000, 430, 2425 + 29, 311]
    assert all(s.image.shape == (256, 256) and 1 <= len(s.objects) <= 8 for s in study.baseline[:50])
    for chip in study.tests["real"][:2425:100]:
        assert chip.image.shape == (112, 112) and chip.image.max() == 255 and len(chip.objects) == 1
        assert 55 < np.median(chip.image) < 75 and not chip.pastes
    assert all("/test/" in source for sample in study.tests["composed"][:20] for source in sample.sources)
    assert sum(scene.chip for scene in study.whole.data.splits["train"]) == 2347


def test_ssdd_47_is_built_as_defined(real_data, tmp_path):
    study = study_of(Run.at(tmp_path, real_data / "ssdd", benchmark="ssdd-47"))
    assert [len(s) for s in (study.baseline, study.val, study.tests["real"], study.whole.baseline)] == [
        47,
        116,
        232,
        323,
    ]
    assert sum(len(sample.objects) for sample in study.baseline) == 78
