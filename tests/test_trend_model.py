"""The trend's model, against brute force, least squares and PyMC."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from histories import panel_of
from history_worlds import RATE, Product
from scipy import stats
from score_histories import simulate

import judgebudget as jb
from judgebudget.decisions.trend.decay import decay
from judgebudget.models.trend import changes
from judgebudget.models.trend.estimates import estimate_levels
from judgebudget.models.trend.gap import Labels, estimate_gaps
from judgebudget.models.trend.model import CHANGE_CHANCE


def levels(seed, lost, world="plain"):
    return estimate_levels(panel_of(simulate(np.random.default_rng(seed), world, lost), world))[0]


@pytest.mark.parametrize(("n_versions", "tolerance"), [(8, 1e-8), (13, 0.01)])
def test_the_filter_is_the_sum_over_all_sets_of_changes(n_versions, tolerance):
    data = levels(0, 0.03 * (np.arange(1, n_versions) > 4))
    sets = np.array([(0, *changed) for changed in product((0, 1), repeat=n_versions - 1)])
    log_weight = []
    for changed in sets:
        steps = np.tri(n_versions) * changed * data.change_sd
        covariance = data.covariance + data.fixed_effects[0] ** 2 + steps @ steps.T
        prior = stats.bernoulli.logpmf(changed[1:], CHANGE_CHANCE).sum()
        centred = data.estimate - data.start_mean
        misfit = centred @ np.linalg.solve(covariance, centred) + np.linalg.slogdet(covariance)[1]
        log_weight.append(prior - misfit / 2)
    weight = np.exp(log_weight - np.max(log_weight))
    *_, last = changes.filtered(data)
    assert last.by_version(n_versions)[0] == pytest.approx(
        weight @ sets / weight.sum(), abs=tolerance
    )


def test_the_fast_fit_is_the_graphs_posterior(tmp_path):
    history, team = jb.History(tmp_path), Product(np.random.default_rng(2))
    for n, rate in enumerate([RATE] * 3 + [RATE - 0.05] * 3):
        history.record(team.run(rate), f"v{n}", commit="none")
    watch = jb.trend(history, 0.02, random_seed=0)
    with watch.build():
        sampled = pm.sample(3000, chains=2, cores=1, random_seed=0, progressbar=False)["posterior"]
    fast, slow = watch.posterior["posterior"]["level"][..., 0], sampled["level"]
    for figure in ("mean", "std"):
        ours, theirs = (getattr(level, figure)(("chain", "draw")).values for level in (fast, slow))
        assert ours == pytest.approx(theirs, abs=0.002)
    is_loss = slow.max("version") - slow[..., -1] > 0.02
    assert 0.2 < is_loss.mean() < 0.98
    assert watch.versions["p_loss"].iloc[-1] == pytest.approx(is_loss.mean().item(), abs=0.06)


def test_the_levels_are_those_of_least_squares():
    panel = panel_of(simulate(np.random.default_rng(0), "prompts are added", np.zeros(4)))
    version, prompt = np.nonzero(~np.isnan(panel.scores))
    design = np.c_[np.eye(5)[version], np.eye(prompt.max() + 1)[prompt]]
    root = np.sqrt(panel.tries[version, prompt])
    fitted = np.linalg.lstsq(design * root[:, None], panel.scores[version, prompt] * root)[0]
    assert np.diff(estimate_levels(panel)[0].estimate) == pytest.approx(np.diff(fitted[:5]))


@pytest.mark.parametrize("world", ["answers stay", "30 conversations", "prompts are added"])
def test_the_covariance_is_that_of_repeated_histories(world):
    fits = [levels(seed, np.zeros(8), world) for seed in range(150)]
    for contrast in (np.eye(9)[8] - np.eye(9)[0], np.eye(9)[8] - np.eye(9)[7]):
        z = [contrast @ f.estimate / np.sqrt(contrast @ f.covariance @ contrast) for f in fits]
        assert 0.7 < np.std(z) < 1.15


def test_an_alarm_does_not_come_and_go():
    lost = 0.035 * (np.arange(1, 21) > 6)
    watched = [decay(levels(seed, lost), 0, 0.02, 1, 1) for seed in range(30)]
    assert any((one.holds & (one.chance < 0.9)).any() for one in watched)
    assert np.mean([(one.holds[:-1] & ~one.holds[1:]).any() for one in watched]) < 0.15


def test_without_a_margin_calm_histories_stay_calm():
    alarms = [decay(levels(seed, np.zeros(50)), 0, 0, 1, 1) for seed in range(100)]
    assert sum(one.holds.any() for one in alarms) <= 5
    assert sum(one.holds.any() for one in alarms) < sum(one.chance.max() > 0.9 for one in alarms)


def test_controls_take_the_luck_of_the_sample_out_of_the_gap():
    rng = np.random.default_rng(0)
    luck, version = rng.normal(0, 0.3, 200), np.arange(200) % 2
    score = luck - 0.1 * version + rng.normal(0, 0.05, 200)
    labels = Labels(score, version, np.arange(200), 0 * version, luck[:, None])
    data = estimate_gaps(labels, np.zeros(2), 0.3)
    contrast = np.array([-1, 1])
    assert contrast @ data.estimate == pytest.approx(-0.1, abs=0.02)
    assert np.sqrt(contrast @ data.covariance @ contrast) < 0.012
