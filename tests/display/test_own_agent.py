"""What a user's own agent, trained on minibatches, prints and draws."""

import io

import numpy as np
import pytest
import torch

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.probes.core.overview import print_overview

PROBES = ("shocks", "share", "overlap", "values", "credit", "units")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A Q-network with weight decay, on episodes that end in a reward of 5."""
    torch.manual_seed(0)
    network = torch.nn.Linear(3, 2)
    optimizer = torch.optim.AdamW(network.parameters(), lr=0.01, weight_decay=0.5)
    observations = torch.randn(60, 3)
    rewards = torch.tensor([0.0, 0.0, 5.0] * 20)
    path = tmp_path_factory.mktemp("agent") / "agent.h5"
    with tp.Recorder(network, path, optimizer=optimizer, gamma=0.9) as recorder:
        for step, reward in enumerate(rewards.tolist()):
            last = step % 3 == 2
            recorder.step(observations[step], action=0, reward=reward, terminated=last)
            ids = torch.randint(step + 1, (4,))
            recorder.batch(ids)
            optimizer.zero_grad()
            (network(observations[ids])[:, 0] - rewards[ids]).square().mean().backward()
            optimizer.step()
    return {name: getattr(probes, name)(path) for name in PROBES}


def test_all_probes_print_no_dashes_and_each_reason_once(results, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    print_overview(list(results.values()), file := io.StringIO())
    reasons = {why for result in results.values() for why in result.reasons.values()}
    assert len(reasons) >= 3
    for reason in reasons:
        assert file.getvalue().count(f": {reason}.\n") == 1
    assert not any(" – " in repr(result) + " " for result in results.values())


def test_what_no_row_explains_has_a_curve_of_its_own(results):
    metrics = results["credit"].metrics
    ax = results["credit"].figure(panel="course").axes[0]
    ends = {line.get_label(): line.get_ydata()[-1] for line in ax.lines}
    assert metrics["other_credit"] != 0
    assert ends["other"] == pytest.approx(metrics["other_credit"], rel=1e-5)
    assert ends["total"] == pytest.approx(metrics["gap_change"], rel=1e-2)
    assert "steady" not in ends


def test_shares_stand_beside_the_fraction_of_rows(results):
    metrics = results["share"].metrics
    ax = results["share"].figure(panel="classes").axes[0]
    heights = np.array([bar.get_height() for bar in ax.patches])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["peak", "quiet"]
    peak_bars = heights[np.isfinite(heights)][::2]
    assert peak_bars == pytest.approx(
        [metrics["peak_share"], metrics["peak_row_fraction"]]
    )
