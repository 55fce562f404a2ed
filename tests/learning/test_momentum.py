"""Following gradients through momentum."""

import numpy as np
import pytest
from oracle import assert_replays
from support import assert_same_arrays

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.learning import backlog, transcriber
from tmpb_probe.momentum import tail_steps
from tmpb_probe.recording.writer import FileWriter, Writer

UNEVEN = {"short": [1], "long": [0, 5, 0, -1, 2]}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(Writer, "block_bytes", 30_000)
    monkeypatch.setattr(FileWriter, "block_bytes", 30_000)


@pytest.mark.parametrize("rule", ["paper", "td-lambda", "lambda-return"])
def test_a_run_of_many_tails_equals_the_dense_oracle(uncompiled, small_blocks, rule):
    run = tp.record(task=UNEVEN, rule=rule, momentum=0.3, episodes=50, channels="all")
    assert len(run["spent"]) > 4 * tail_steps(0.3)
    assert_replays(run)


@pytest.mark.parametrize("rule", ["paper", "td-lambda"])
def test_contributions_sum_to_the_change_of_the_weights(rule):
    run = tp.record(rule=rule, opt="adam", episodes=600)
    change = run["weights"][-1] - run["weights"][0]
    np.testing.assert_allclose(run["contribution"].sum(0, float), change, atol=1e-4)
    norms = np.linalg.norm(run["contribution"].astype(float), axis=1)
    np.testing.assert_allclose(run["size"], norms, rtol=1e-6, atol=1e-30)


def test_blocks_channels_and_thinning_change_no_size(request):
    whole = tp.record(opt="adam", episodes=600)
    request.getfixturevalue("small_blocks")
    assert_same_arrays(tp.record(opt="adam", episodes=600), whole)

    narrow = tp.record(opt="adam", episodes=600, channels="none")
    np.testing.assert_array_equal(narrow["size"], whole["size"])
    assert "contribution" not in narrow

    thinned = tp.record(opt="adam", episodes=600, every=7, out="a.h5")
    kept = whole["contribution"][whole["episode"] % 7 == 0]
    np.testing.assert_array_equal(thinned["contribution"], kept)
    assert "spent" not in thinned
    assert_same_arrays(tp.record(opt="adam", episodes=600, out="b.h5"), whole)


def test_the_backlog_does_not_grow_with_the_run(monkeypatch):
    rows = []
    settle = backlog.settled_datasets

    def spy(held):
        rows.append(len(held.directions.entries))
        return settle(held)

    monkeypatch.setattr(transcriber, "settled_datasets", spy)
    tp.record(opt="adam", episodes=3000, channels="none")
    assert max(rows) == 2 * tail_steps(0.9) * 10


def test_past_the_limit_sizes_are_null_with_the_reason(uncompiled, monkeypatch):
    monkeypatch.setattr(transcriber, "MAX_BACKLOG_BYTES", 10_000)
    run = tp.record(opt="adam", episodes=8)
    assert "size" not in run
    assert "past the limit" in probes.share(run).reasons["peak_share"]


def test_a_weight_with_one_gradient_owes_it_all(uncompiled):
    run = tp.record(
        rule="td-lambda", lam=0, model="tabular", lr=1e-4, momentum=0.9, episodes=60
    )
    by_step = run["contribution"][:, 12].astype(float)
    assert not by_step[run["state"] != 12].any()
    assert by_step.sum() == pytest.approx(run["weights"][-1, 12], rel=1e-5)


def test_without_momentum_there_is_nothing_to_follow(run):
    assert not {"size", "contribution", "spent", "carry"} & set(run.shapes)
