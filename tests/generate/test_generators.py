from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pytest
import torch

from sar_nb.core.errors import Diverged, InputError
from sar_nb.core.sequences import Samples
from sar_nb.core.types import Label, Stretch
from sar_nb.core.windows import Window
from sar_nb.detect.training import fit
from sar_nb.generate import adversarial, diffusion, pix2pix, rivals
from sar_nb.generate.networks import Denoiser, in_tiles, seeded
from sar_nb.generate.repainting import Repaint, repaint
from sar_nb.generate.samplers import ancestral, angle_of, few_steps
from sar_nb.generate.store import read_samples, write_samples
from sar_nb.generate.updates import RandomTensors
from sar_nb.generate.windows import Scale, mask_width, training_windows
from sar_nb.metrics.clutter import clutter_of, estimate_looks, open_tiles
from sar_nb.simulate.simulator import simulate
from sar_nb.study.params import Params
from sar_nb.study.run import Run
from sar_nb.study.stages import backgrounds
from sar_nb.study.stages.sources import library_of
from sar_nb.synthesis.constraints import semantic_layout
from sar_nb.synthesis.library import Library
from sar_nb.synthesis.settings import Placement

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def library():
    return Library(simulate(chips=(2, 0, 0), scenes=(6, 0, 0), size=256), Placement(size=256))


@pytest.fixture(scope="module")
def samples(library):
    return semantic_layout(library, 8, seed=0)


@pytest.fixture(scope="module")
def windows(samples):
    return training_windows(samples, Scale.of(samples), 32)


@pytest.fixture(scope="module")
def generator(library):
    pairs, settings = pix2pix.training_pairs(library, 6, 32), Params.of(background_width=8)
    gan = seeded(partial(pix2pix.BackgroundGAN, pairs, settings), 0, CPU)
    adversarial.train_gan(gan, 150, seed=0)
    return gan.average


def denoiser():
    return seeded(partial(Denoiser, mask_width(10) + 4, 8, 4), 0, CPU)


def test_backgrounds_measure_like_their_scenes_and_differ_with_the_seed(library, generator):
    old = [library.background(k) for k in range(6)]
    new, again = (
        [pix2pix.new_background(generator, each, library, np.random.default_rng(seed)) for each in old]
        for seed in (0, 1)
    )
    grounds = [each.usable for each in new]
    real, made = (clutter_of(open_tiles([each.pixels for each in chosen], grounds), 1) for chosen in (old, new))
    assert (made.enl, made.correlation) == pytest.approx((real.enl, real.correlation), rel=0.2)
    assert 1 / made.shape == pytest.approx(1 / real.shape, abs=0.025)  # simulated grass has almost no texture
    for lender, first, second in zip(old, new, again):
        if (ground := first.usable).any():
            assert abs(np.corrcoef(first.pixels[ground], second.pixels[ground])[0, 1]) < 0.2
            assert first.pixels[ground].mean() == pytest.approx(lender.pixels[ground].mean(), rel=0.2)


def test_a_labelled_object_leaves_no_trace_in_a_background(library, generator):
    plain = max(map(library.background, range(6)), key=lambda background: background.usable.mean())
    plain = replace(plain, labels=(Label(0, (100, 100, 130, 120)),), taken=(Window(100, 100, 30, 20),))
    occupied = replace(plain, pixels=plain.pixels.copy())
    occupied.pixels[98:122, 98:132] = 255
    first, second = (
        pix2pix.new_background(generator, one, library, np.random.default_rng(0)) for one in (plain, occupied)
    )
    assert np.array_equal(first.pixels, second.pixels) and not second.labels and second.usable.any()


def test_unknown_ground_enters_no_loss(library):
    pairs = pix2pix.training_pairs(library, 2, 32)
    pairs[:, 3, 8:20] = 0
    gan = seeded(partial(pix2pix.BackgroundGAN, pairs, Params.of(background_width=8)), 0, CPU)
    outputs = []
    gan.generators[0].register_forward_hook(lambda _, __, output: outputs.append(output))
    loss, (batch,) = gan.losses(RandomTensors.of("test", 0, 0))
    (gradient,) = torch.autograd.grad(loss + gan.critics[0](batch.fake).sum(), outputs)
    assert not gradient[..., 8:20, :].any() and gradient[..., :8, :].any()


@pytest.mark.parametrize("model", ["diffusion", *rivals.GANS])
def test_a_resumed_training_ends_with_the_same_weights(model, windows, tmp_path, monkeypatch):
    def train(stop=None):
        def watched(network, optimisers, update, steps, folder, title):
            def stopping(step):
                taken.append(step)
                if step == stop:
                    raise KeyboardInterrupt
                return update(step)

            return fit(network, optimisers, stopping, steps, folder, title, checkpoint_seconds=0)

        for module in (diffusion, adversarial):
            monkeypatch.setattr(module, "fit", watched)
        if model == "diffusion":
            return diffusion.train_phase(denoiser(), windows, 10, 2, 5, 2, 0, tmp_path)[0]
        gan = seeded(partial(rivals.GANS[model], windows, 10, 8, 4, 2), 0, CPU)
        adversarial.train_gan(gan, 5, 0, tmp_path)
        return gan.average

    taken = []
    whole = train()
    with pytest.raises(KeyboardInterrupt):
        train(stop=3)
    taken.clear()
    resumed = train()
    assert taken == [3, 4] and all(map(torch.equal, whole.parameters(), resumed.parameters()))


@torch.no_grad()
def test_tiles_of_the_denoiser_leave_no_seam():
    network, random = denoiser(), RandomTensors.of("test", 0, 0)
    for weight in network.parameters():
        weight += 0.1 * random.normal(*weight.shape)
    scene = random.normal(1, mask_width(10) + 5, 90, 701)

    def apply(tile):
        return network(tile[:, :1], tile[:, 1:], torch.tensor(500.0))

    assert torch.allclose(in_tiles(apply, scene, 4, tile=128), in_tiles(apply, scene, 4), atol=1e-3)


@pytest.mark.parametrize("mean, spread", [(-2.0, 0.3), (0.0, 1.0), (3.0, 1.5)])
def test_samplers_return_a_known_distribution(mean, spread):
    def perfect(noisy, step):
        cos, sin = angle_of(step).cos(), angle_of(step).sin()
        surprise = (noisy - cos * mean) / (cos**2 * spread**2 + sin**2)
        return sin * (cos * (1 - spread**2) * surprise - mean)

    random = RandomTensors.of("test", 0, 0)
    noise = random.normal(1, 1, 100, 100)
    for made in (few_steps(perfect, noise, 8), ancestral(perfect, noise, [random.source])):
        assert made.mean() == pytest.approx(mean, abs=0.06) and made.std() == pytest.approx(spread, rel=0.04)


def test_phase_one_sees_no_pixel(windows):
    layers, other = windows.float(), windows.float()
    other[:, :2] += 1
    noise, one = torch.randn(32, 1, 64, 64), torch.ones(())
    first, second = (diffusion.condition(each, 10, one, 0 * one, noise) for each in (layers, other))
    assert torch.allclose(first, second, atol=1e-5)


def test_painting_keeps_size_labels_and_no_data(samples):
    image = samples[0].image[:, :].copy()
    image[:20] = np.nan
    odd = replace(samples[0], image=np.pad(image, ((0, 13), (0, 50)), "edge"))
    painter = diffusion.Painter(denoiser(), Scale.of(samples), samples.classes)
    (first,), (same,), (other,) = (painter.paint([odd], seed) for seed in (0, 0, 1))
    assert np.array_equal(np.isnan(first.image), np.isnan(odd.image)) and first.objects == odd.objects
    assert np.array_equal(first.image[20:], same.image[20:]) and not np.array_equal(first.image[20:], other.image[20:])
    assert first.image.dtype == np.float32 and np.nanmin(first.image) >= 0 and np.nanmax(first.image) <= 255


def test_pixels_that_are_not_numbers_are_an_error(samples):
    broken = Repaint(lambda layers, noise, _: noise[:, :1] * np.nan, Scale.of(samples), CPU)
    with pytest.raises(Diverged):
        repaint(broken, samples, 0, [0])


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="painter.json"):
        diffusion.Painter.load(tmp_path)


def test_float_data_is_not_cut_to_eight_bits(samples, tmp_path):
    faint = [replace(sample, image=sample.image * np.float32(1e-6)) for sample in samples]
    data = replace(samples.data, stretch=Stretch(white=5e-5, clipped=False))
    scale = Scale.of(Samples(data, faint.__getitem__, range(8)))
    assert np.allclose(scale.decode(scale.encode(faint[0].image)), faint[0].image, rtol=1e-3, atol=1e-9)
    write_samples(tmp_path, data, 1, lambda indices: faint[:1], "Storing")
    assert np.allclose(read_samples(tmp_path, data)[0].image, faint[0].image, rtol=1e-3, atol=1e-9)


def test_an_interrupted_store_goes_on(samples, tmp_path):
    asked = []

    def make(indices, fail):
        asked.append(indices[0])
        for index in indices:
            if index == fail:
                raise KeyboardInterrupt
            yield samples[index % 8]

    with pytest.raises(KeyboardInterrupt):
        write_samples(tmp_path, samples.data, 40, partial(make, fail=35), "Storing")
    write_samples(tmp_path, samples.data, 40, partial(make, fail=None), "Storing")
    assert asked == [0, 32, 32]
    for index, stored in enumerate(read_samples(tmp_path, samples.data)):
        assert stored.provenance(samples.classes) == samples[index % 8].provenance(samples.classes)
        assert np.array_equal(stored.parts(), samples[index % 8].parts())


@pytest.mark.parametrize("name, benchmark", [("mstar", "mstar-10"), ("ssdd", "ssdd-47")])
def test_backgrounds_measure_like_real_clutter(real_data, tmp_path, name, benchmark):
    run = Run.at(tmp_path, real_data / name, benchmark=benchmark, background_steps=100, background_width=8)
    library, generator = library_of(run), backgrounds.trained(run)
    old = [library.background(k * len(library) // 58) for k in range(58)]
    new = [pix2pix.new_background(generator, each, library, np.random.default_rng(k)) for k, each in enumerate(old)]
    grounds = [first.usable & second.usable for first, second in zip(old, new)]
    real, made = (open_tiles([each.pixels for each in chosen], grounds) for chosen in (old, new))
    looks = estimate_looks(real)
    assert astuple(clutter_of(made, looks)) == pytest.approx(astuple(clutter_of(real, looks)), rel=0.2)
