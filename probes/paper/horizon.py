"""The horizon account: λᵗ starves late steps, so a run of finite length learns only the first few rewards."""

from dataclasses import replace
from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import best_doors, preferences
from tmpb_probe.probes.core.report import Report
from tmpb_probe.probes.core.table import Table, settings_text
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.store import Sweep
from tmpb_probe.tasks.doors import RewardTable

LAMBDAS = "0:1:0.02"


def horizon(*, seeds: int = 200, **settings: Any) -> "Horizon":
    """Prefix returns, and a table's exact curve beside simulated runs, for the given task, γ, α and episodes."""
    from tmpb_probe.sweeps.run import sweep

    base = with_doors(Settings.of(settings))
    return Horizon(base, sweep(**tabular_settings(base), seeds=seeds))


def with_doors(settings: Settings) -> Settings:
    if len(settings.task.doors) < 2:
        raise BadInput(
            f"this compares doors, and needs two or more; {settings.task.name} has {len(settings.task.doors)}"
        )
    return settings


def tabular_settings(base: Settings) -> dict[str, Any]:
    """The curve is exact for a table under the paper's rule and plain SGD, whatever else `base` says."""
    rewards = {
        name: getattr(base, name)
        for name in ("peak_step", "peak_reward", "end_reward")
        if base.applies(name)
    }
    kept = {name: getattr(base, name) for name in ("task", "gamma", "lr", "episodes")}
    return kept | rewards | {"model": "tabular", "lam": LAMBDAS}


def expected_table(task: RewardTable, settings: Settings, lambdas: Array) -> Array:
    """λ × state, by V ← V + α p diag(2λᵗ)(r + γV′ − V): the update is linear in V, so its mean is exact."""
    rate = settings.lr / len(task.doors) * 2 * lambdas[:, None] ** task.state_t
    onward = settings.gamma * (task.state_t[1:] > 0)
    values: Array = np.zeros_like(rate)
    with np.errstate(all="ignore"):
        for _ in range(settings.episodes):
            td_error = task.reward - values
            td_error[:, :-1] += onward * values[:, 1:]
            values += rate * td_error
    return values


class Horizon(Report):
    name = "horizon"

    def __init__(self, settings: Settings, tabular: Sweep) -> None:
        task, lambdas = settings.task, np.array(tabular.axes["lambda"])
        assert isinstance(task, RewardTable)
        self.settings, self.doors, self.sweep = (
            replace(settings, model="tabular"),
            list(task.doors),
            tabular,
        )
        rewards = np.zeros((task.state_t.max() + 1, len(task.doors)))
        rewards[task.state_t, task.state_door] = (
            task.reward * settings.gamma**task.state_t
        )
        self.prefixes = rewards.cumsum(0)  # steps × door
        self.true_values = self.prefixes[-1]
        misleading = preferences(self.prefixes, self.true_values)[0]
        self.misleading: list[int] = (np.flatnonzero(misleading) + 1).tolist()
        self.lambdas, self.exact = (
            lambdas,
            expected_table(task, settings, lambdas)[:, task.watched_states()],
        )
        simulated = statistics.mean(tabular["value"].swapaxes(1, 2))
        prefixes = {
            f"return({door})": column
            for door, column in zip(self.doors, self.prefixes.T, strict=True)
        }
        curves = {
            f"{kind}({door})": values[:, k]
            for kind, values in (("exact", self.exact), ("simulated", simulated))
            for k, door in enumerate(self.doors)
        }
        self.tables = {
            "prefixes": Table(
                {"steps": 1 + np.arange(len(rewards))},
                prefixes | {"favours_worse": misleading},
            ),
            "curve": Table(
                {"lambda": lambdas}, curves | {"diverged": tabular["diverged"].sum(1)}
            ),
        }

    def label(self) -> str:
        named = {
            "task": self.settings.task.name,
            "model": "tabular",
            "rule": "paper",
            "opt": "sgd",
        }
        return f"{settings_text(named)}; {self.sweep['diverged'].shape[-1]} seeds"

    def heading(self) -> str:
        return f"horizon: {self.label()}"

    @property
    def summary(self) -> str:
        best = self.doors[int(best_doors(self.true_values).argmax())]
        first = f"A worse door leads {best} over the first k steps for k = {stretches(self.misleading, 1)} alone."
        inverted = self.lambdas[preferences(self.exact, self.true_values)[0]].tolist()
        second = (
            f"at λ = {stretches(inverted, self.lambdas[1] - self.lambdas[0])}"
            if inverted
            else "at no λ"
        )
        first = first if self.misleading else "No prefix favours a worse door."
        return f"{first} A table's expected values are inverted {second}."

    def shown(self) -> list[Table | str]:
        return [self.tables["prefixes"].where(slice(30)), self.summary]

    def main_table(self) -> Table:
        return self.tables["prefixes"]

    def as_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "prefixes_favouring_worse": self.misleading,
            **self.tables,
        }


def stretches(points: Any, step: float) -> str:
    """Sorted points of a grid as text, with neighbours joined: "0.2–0.4, 0.8"."""
    parts = np.split(
        np.asarray(points), np.flatnonzero(np.diff(points) > 1.5 * step) + 1
    )
    return ", ".join(
        f"{part[0]:g}" + (f"–{part[-1]:g}" if len(part) > 1 else "")
        for part in parts
        if len(part)
    )
