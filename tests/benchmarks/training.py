"""Sweeps against JAX, and recordings against torch."""

import json
from functools import partial
from itertools import product
from pathlib import Path

from timing import HERE, beside, best, command, label, python
from workloads import DEFAULTS

import tmpb_probe as tp
from tmpb_probe import probes

LAMBDAS = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
FIVE_DOORS = {"task": "five-doors.csv", "lr": 1e-4, "episodes": 100}
FROZEN_LAKE = {"task": "gym:FrozenLake-v1", "rule": "td-lambda", "lr": 1e-3}
CART_POLE = FROZEN_LAKE | {"task": "gym:CartPole-v1"}


def sweeps():
    yield from _against_jax(
        ({}, 512),
        ({"opt": "adam"}, 256),
        ({"rule": "td-lambda"}, 128),
        ({"hidden": "24x40"}, 32),
        ({"hidden": "64x64"}, 32),
        (FROZEN_LAKE, 32),
    )


def more_sweeps():
    rules = ("paper", "td-lambda", "lambda-return")
    optimizers = ("sgd", "rmsprop", "adam", "rmsprop-global")
    variants = [{"rule": rule, "opt": opt} for rule, opt in product(rules, optimizers)]
    yield from _against_jax(
        *((variant, 64) for variant in variants),
        ({"hidden": "7"}, 256),
        ({"hidden": "100"}, 64),
        ({"hidden": "64x64", "rule": "td-lambda"}, 8),
        ({"episodes": 100_000}, 8),
        (FIVE_DOORS, 32),
        (CART_POLE, 32),
    )


def _against_jax(*cases):
    yield "case | runs | Python | JAX | ratio | command | JAX process | ratio"
    for case, seeds in cases:
        settings = DEFAULTS | case | {"lam": LAMBDAS, "seeds": seeds}
        # A diverged run stops early, which would flatter us.
        assert not tp.sweep(**settings)["diverged"].any()
        output = python(HERE / "with_jax.py", json.dumps(settings))
        jax_process, jax_warm = json.loads(output)
        warm = beside(best(tp.sweep, **settings), jax_warm)
        whole = beside(best(command, "sweep", "--force", **settings), jax_process)
        yield f"{label(case)} | {len(LAMBDAS) * seeds} | {warm} | {whole}"


def settings():
    yield "sweep of 4,096 runs | seconds | over the default"
    rewards = ["2,0", "2,0", "2,200@0.05", *["2,0"] * 6, "2,12@0.5"]
    Path("gambles.csv").write_text("\n".join(["steady,peak", *rewards]))
    sweep = partial(tp.sweep, lam=LAMBDAS, seeds=512, lr=0.001)
    cases = [
        {},
        {"task": "gambles.csv"},
        {"explore": 0.1},
        {"activation": "tanh"},
        {"scale": 0.25},
        {"true_targets": "3-10"},
    ]
    default = None
    for case in cases:
        assert not sweep(**case)["diverged"].any()
        seconds = best(sweep, **case)
        default = default or seconds
        yield f"{label(case)} | {seconds:.3g} | {seconds / default:.2f}"


def recording():
    import with_torch

    yield "case | in memory | torch | ratio | command | torch process | ratio"
    for case in ({}, {"rule": "td-lambda", "opt": "adam"}, {"hidden": "64x64"}):
        given = DEFAULTS | case
        assert tp.record(**given).status == "finished"
        with_torch.record(given | {"episodes": 2})
        warm = beside(best(tp.record, **given), best(with_torch.record, given))
        ours = best(command, "record", "--force", out="ours.h5", **given)
        theirs = best(python, HERE / "with_torch.py", json.dumps(given), "theirs.h5")
        yield f"{label(case)} | {warm} | {beside(ours, theirs)}"


def modules():
    import with_torch

    yield "300 episodes of your module | ours | plain loop | ratio"
    module = tp.record(episodes=1).module(0)
    plain = best(with_torch.plain_loop, module, 300)
    for rule in ("paper", "td-lambda"):
        ours = best(tp.record, model=module, rule=rule, episodes=300)
        yield f"recorded, {rule} | {beside(ours, plain)}"
    seeds = 16
    ours = best(tp.sweep, model=module, episodes=300, seeds=seeds)
    yield f"each run of a sweep, paper | {beside(ours / seeds, plain)}"


def questions():
    yield "question | Python | command"
    probes.verdict(seeds=1)  # compiles
    for name in ("weighting", "verdict"):
        warm = best(getattr(probes, name))
        yield f"`{name}` | {warm:.3g} | {best(command, name):.3g}"
