import numpy as np
import pytest
from scipy import stats

from tmpb_probe.probes.core import statistics


@pytest.mark.parametrize("degrees", [*range(1, 12), 19, 199, 5000, 10**6])
def test_the_t_quantile_is_scipys(degrees):
    expected = stats.t.ppf(0.975, degrees)
    assert statistics.t_quantile(degrees) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seeds", [2, 5, 20])
def test_intervals_cover_the_mean_95_times_in_100(seeds):
    samples = np.random.default_rng(seeds).normal(3, 2, (40_000, seeds))
    low, high = statistics.t_interval(samples)
    assert ((low < 3) & (high > 3)).mean() == pytest.approx(0.95, abs=0.004)


def test_each_row_has_its_own_count_of_samples():
    nan = np.nan
    samples = np.array([[1, 2, 6], [1, nan, 4], [nan, 1, nan], [nan, nan, nan]])
    ends = np.transpose(statistics.t_interval(samples))
    assert ends[0] == pytest.approx(
        stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    )
    assert ends[1] == pytest.approx(stats.ttest_1samp([1, 4], 0).confidence_interval())
    assert np.isnan(ends[2:]).all()


def test_wilson_ends_solve_the_score_equation():
    for end in statistics.wilson(7, 20):
        standard_error = np.sqrt(end * (1 - end) / 20)
        assert abs(7 / 20 - end) == pytest.approx(1.959964 * standard_error)
    assert statistics.wilson(0, 5)[0] == 0
    assert statistics.wilson(5, 5)[1] == 1


@pytest.mark.parametrize("seeds", [5, 20])
@pytest.mark.parametrize("chances", [(0.95, 0.05), (0.6, 0.4), (0.3, 0.3)], ids=str)
def test_a_paired_difference_of_fractions_is_covered(seeds, chances):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        luck = rng.random(seeds)
        other_luck = np.where(rng.random(seeds) < 0.5, luck, rng.random(seeds))
        low, high = statistics.paired_wilson(luck < chances[0], other_luck < chances[1])
        covered.append(low <= chances[0] - chances[1] <= high)
    assert np.mean(covered) > 0.9


def test_seeds_that_all_agree_leave_a_difference_of_fractions_uncertain():
    low, high = statistics.paired_wilson(np.ones(5, bool), np.zeros(5, bool))
    doubt = stats.binomtest(0, 5).proportion_ci(method="wilson").high
    assert (low, high) == pytest.approx((1 - np.sqrt(2) * doubt, 1))
