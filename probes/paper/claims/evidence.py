"""The sweeps that a verdict rests on, each run once, and the standing of their cells."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.digests import digest
from tmpb_probe.errors import Undefined
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import VOID_FRACTION, preferences
from tmpb_probe.probes.core.table import Table
from tmpb_probe.probes.paper.horizon import (
    LAMBDAS,
    Horizon,
    stretches,
    tabular_settings,
    with_doors,
)
from tmpb_probe.probes.share import share
from tmpb_probe.probes.shocks import shocks
from tmpb_probe.progress import Progress
from tmpb_probe.settings import DECLARED, Settings
from tmpb_probe.sweeps.store import Sweep
from tmpb_probe.tasks.doors import RewardTable, rivals

CONTROLS = (
    *(
        "baseline",
        "rmsprop",
        "rmsprop-global",
        "td-lambda",
        "small-steps",
        "longer",
        "clip-0.1",
        "clip-0.03",
    ),
    *(
        "flat",
        "spread",
        "no-end",
        *(f"peak-at-{step}" for step in (1, 2, 3, 4, 5, 6, 8)),
    ),
    *("separate-networks", "linear", "tabular", "one-hot"),
)
_CHECKPOINTS = 20


class Cells:
    """One control over the λ grid. A cell is in, out, unsure or void."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.lambdas = sweep, np.array(sweep.axes["lambda"])
        self.inverted, tied = preferences(sweep["value"], sweep["true_value"][:, None])
        self.fraction, self.seeds = self.inverted.mean(1), self.inverted.shape[1]
        self.low, self.high = statistics.wilson(self.inverted.sum(1), self.seeds)
        void = (tied | sweep["diverged"]).mean(1) > VOID_FRACTION
        self.standing = np.select(
            [void, self.low > 0.5, self.high < 0.5], ["void", "in", "out"], "unsure"
        )

    def are(self, standing: str) -> Array:
        return np.asarray(self.standing == standing)

    def table(self) -> Table:
        columns = {
            "inverted_fraction": self.fraction,
            "low": self.low,
            "high": self.high,
        }
        columns |= {
            "diverged": self.sweep["diverged"].sum(1),
            "standing": self.standing,
        }
        return Table({"lambda": self.lambdas}, columns)

    def text(self, chosen: Array) -> str:
        return (
            "λ = " + stretches(self.lambdas[chosen], self.lambdas[1])
            if chosen.any()
            else "no λ"
        )


class Evidence:
    """`evidence["rmsprop"]` gives that control's cells, or raises `Undefined` if the task does not allow it."""

    def __init__(
        self, given: Mapping[str, Any], seeds: Any, seed: Any, pool: Executor
    ) -> None:
        from tmpb_probe.sweeps.grid import Grid
        from tmpb_probe.sweeps.run import gather
        from tmpb_probe.sweeps.shards import plan

        self.settings = base = with_doors(Settings.of(given))
        task = base.task
        assert isinstance(task, RewardTable)
        found = rivals(
            task.state_door,
            task.reward,
            task.true_values(base.gamma)[task.watched_states()],
        )
        self.peak_door, self.other_door = found if task.named_peak is None else (1, 0)
        given = {name: getattr(base, name) for name in given if name in DECLARED} | {
            "task": task
        }
        grids, self.not_applicable = {}, {}
        for name in CONTROLS:
            checkpoints = min(_CHECKPOINTS, base.episodes) * (
                name in ("baseline", "td-lambda")
            )
            try:
                grids[name] = Grid(
                    given | {"lam": LAMBDAS},
                    seeds,
                    seed,
                    control=name,
                    checkpoints=checkpoints,
                )
            except Undefined as reason:
                self.not_applicable[name] = str(reason)
        grids["horizon"] = Grid(tabular_settings(base), seeds, seed)
        grids["probed"] = Grid(given, seeds, seed, [shocks, share])

        keys = {name: _key(grid.cells) for name, grid in grids.items()}
        distinct = {
            key: grids[name] for name, key in reversed(keys.items())
        }  # the first with each key
        plans = {key: plan(grid) for key, grid in distinct.items()}
        with Progress(
            "Running the controls",
            sum(s.seconds for shards in plans.values() for s in shards),
        ) as progress:
            done = {
                key: gather(grid, plans[key], pool, progress)
                for key, grid in distinct.items()
            }
        self.controls = {
            name: Cells(done[keys[name]]) for name in CONTROLS if name in keys
        }
        self.probed, self.horizon = (
            done[keys["probed"]],
            Horizon(base, done[keys["horizon"]]),
        )
        self.baseline = self.controls["baseline"]
        self.zone = self.baseline.are("in")

    def __getitem__(self, name: str) -> Cells:
        if name in self.not_applicable:
            raise Undefined(f"not applicable: {self.not_applicable[name]}")
        return self.controls[name]

    def metric(self, name: str) -> Array:
        """A metric of `shocks` or `share` for each seed, at the λ of the settings."""
        task: Any = self.settings.task
        if task.named_peak is not None and task.largest_states().tolist() != [
            task.named_peak
        ]:
            raise Undefined(
                "not applicable: the reward at --peak-step is not the single largest"
            )
        if name not in self.probed.arrays or np.isnan(self.probed[name]).all():
            cause = (
                "every run diverged"
                if self.probed["diverged"].all()
                else "the task lacks the class of steps it needs"
            )
            raise Undefined(f"not applicable: {cause}")
        return self.probed[name]


def _key(cells: list[Settings]) -> str:
    """Equal for controls that come to the same runs, such as `peak-at-3` and the baseline."""
    ignored = {
        "task",
        "peak_step",
        "peak_reward",
        "end_reward",
        *["encoding"] * (cells[0].model == "tabular"),
    }
    settings = {
        name: value for name, value in cells[0].as_dict().items() if name not in ignored
    }
    return digest([settings, cells[0].task.contents(), len(cells)])
