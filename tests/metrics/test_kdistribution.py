import numpy as np
import pytest
from scipy.integrate import quad

from sar_nb.metrics.kdistribution import KLaw, fit_k, fit_moments, transfer

LAWS = [KLaw(2.0, 0.5, 1), KLaw(0.01, 1.5, 1.7), KLaw(5000.0, 4.0, 4), KLaw(1.0, 100.0, 1), KLaw(3.0, np.inf, 2)]


def integral(function, law, upto=np.inf):
    """Over the logarithm of intensity, where every law is a smooth bump."""
    top = min(np.log(upto / law.mean), 8)
    return quad(lambda u: function(z := law.mean * np.exp(u)) * law.density(z) * z, -40, top, limit=200)[0]


@pytest.mark.parametrize("law", LAWS)
def test_density_has_the_known_moments(law):
    second = law.mean**2 * (1 + 1 / law.shape) * (1 + 1 / law.looks)
    moments = [integral(lambda z, power=power: z**power, law) for power in range(3)]
    assert moments == pytest.approx([1, law.mean, second], rel=1e-4)


@pytest.mark.parametrize("law", LAWS)
def test_cdf_is_the_integral_of_the_density(law):
    for value in law.mean * np.array([0.01, 0.3, 1, 4]):
        assert law.cdf(value) == pytest.approx(integral(lambda _: 1, law, value), abs=1e-3)


@pytest.mark.parametrize("law", LAWS[:3])
@pytest.mark.parametrize("saturated", [0, 0.05, 0.5])
def test_fit_recovers_a_known_law(law, saturated):
    drawn = law.draw(60_000, np.random.default_rng(0))
    ceiling = np.quantile(drawn, 1 - saturated) if saturated else np.inf
    fitted = fit_k(np.minimum(drawn, ceiling), law.looks, ceiling)
    assert (fitted.mean, fitted.shape) == pytest.approx((law.mean, law.shape), rel=0.15)


def test_fit_of_eight_bit_amplitudes():
    law = KLaw(150.0**2, 0.6)
    grey = np.sqrt(law.draw(60_000, np.random.default_rng(0))).round().clip(0, 255)
    assert (grey == 0).any() and (grey == 255).any()
    assert fit_k(grey**2, 1, 255**2).shape == pytest.approx(0.6, rel=0.15)


def test_ground_smoother_than_speckle_has_an_infinite_shape():
    assert fit_moments(np.random.default_rng(0).gamma(3, 1, 5000), looks=1).shape == np.inf


@pytest.mark.parametrize("values", [[], [9.0] * 99, [0.0] * 99, [np.nan] * 99, [1.0, 2.0]])
def test_too_little_to_fit(values):
    assert fit_k(np.array(values), 1, ceiling=9) is None


def test_transfer_keeps_order_saturation_and_no_data():
    law = KLaw(1.0, 8.0)
    values = np.append(np.sort(np.minimum(law.draw(40_000, np.random.default_rng(0)), 3)), [0, np.nan])
    moved = transfer(values, law, KLaw(1.0, 1.0), ceiling=3)
    assert (np.diff(moved[:-2]) >= 0).all() and (moved[values == 3] == 3).all()
    assert moved[-2] == 0 and np.isnan(moved[-1])
    assert fit_k(moved[:-2], 1, 3).shape == pytest.approx(1, rel=0.15)
