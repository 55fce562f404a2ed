"""The horizon account: λᵗ starves late steps, so only the first rewards are learned."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.keywords import SettingKeywords, shows_settings
from tmpb_probe.probes.core import statistics
from tmpb_probe.probes.core.preference import best_doors, preferences
from tmpb_probe.probes.core.report import Part, Report
from tmpb_probe.probes.core.table import Table, settings_text
from tmpb_probe.probes.paper.door_tasks import LAMBDAS, table_of, task_keywords
from tmpb_probe.probes.paper.stretches import lambdas_text, stretches_text
from tmpb_probe.settings import Settings
from tmpb_probe.sweeps.store import Sweep
from tmpb_probe.tasks.doors import RewardTable

_MOST_STEPS_SHOWN = 30


@shows_settings
def horizon(*, seeds: int = 200, **settings: Unpack[SettingKeywords]) -> "Horizon":
    """The returns of the first k steps, and a table's exact curve beside its runs.

    Of the settings, only the task, γ, α and the number of episodes count.
    """
    from tmpb_probe.sweeps.run import sweep

    base = Settings.of(settings)
    table_of(base, fewest_doors=2)
    return Horizon(base, sweep(**tabular_keywords(base), seeds=seeds))


def tabular_keywords(base: Settings) -> dict[str, Any]:
    """The curve is exact for a table under the paper's rule and plain SGD."""
    kept = {"gamma": base.gamma, "lr": base.lr, "episodes": base.episodes}
    return task_keywords(base) | kept | {"model": "tabular", "lam": LAMBDAS}


def prefix_returns(task: RewardTable, gamma: float) -> Array:
    """Steps × door: the expected discounted return of the first k steps, from k = 1."""
    rewards = np.zeros((max(task.lengths), len(task.doors)))
    rewards[task.state_t, task.state_door] = task.reward * gamma**task.state_t
    return rewards.cumsum(0)


def expected_table(task: RewardTable, settings: Settings, lambdas: Array) -> Array:
    """λ × state, by V ← V + α p diag(2λᵗ)(r + γV′ − V), with p a door's chance.

    The update is linear in V and r, so this is the exact mean over seeds.
    """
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
    """`prefixes` is steps × door, and `exact` is λ × door."""

    name = "horizon"

    def __init__(self, settings: Settings, tabular: Sweep) -> None:
        task = table_of(settings, fewest_doors=2)
        starts = task.watched_states()
        self.settings = replace(settings, model="tabular")
        self.doors = list(task.doors)
        self.sweep = tabular
        self.true_values = task.true_values(settings.gamma)[starts]

        self.prefixes = prefix_returns(task, settings.gamma)
        self.steps = 1 + np.arange(len(self.prefixes))
        # A worse door leads only if no best door has a prefix that is as good.
        leaders = best_doors(self.prefixes, np.abs(self.prefixes).max())
        best_leads = (leaders & best_doors(self.true_values)).any(1)
        self.favours_worse = ~np.asarray(best_leads)
        self.misleading: list[int] = self.steps[self.favours_worse].tolist()

        self.lambdas = np.array(tabular.axes["lambda"])
        self.exact = expected_table(task, settings, self.lambdas)[:, starts]
        self.exact[tabular["diverged"].all(1)] = np.nan
        self.inverted = preferences(self.exact, self.true_values)[0]

        simulated = statistics.mean(tabular["value"].swapaxes(1, 2))
        returns = self._by_door("return", self.prefixes)
        curves = self._by_door("exact", self.exact)
        curves |= self._by_door("simulated", simulated)
        self.tables = {
            "prefixes": Table(
                {"steps": self.steps}, returns | {"favours_worse": self.favours_worse}
            ),
            "curve": Table(
                {"lambda": self.lambdas},
                curves | {"diverged": tabular["diverged"].sum(1)},
            ),
        }

    def _by_door(self, kind: str, values: Array) -> dict[str, Array]:
        return {f"{kind}({door})": values[:, k] for k, door in enumerate(self.doors)}

    def label(self) -> str:
        """The settings of the table's runs."""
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
        """Which prefixes favour a worse door, and where a table does."""
        sentences = ["No prefix favours a worse door."]
        if self.misleading:
            best = self.doors[best_doors(self.true_values).argmax()]
            steps = stretches_text(self.steps, self.favours_worse)
            sentences = [
                f"A worse door leads {best} over the first k steps for k = {steps} "
                "alone."
            ]
        where = lambdas_text(self.lambdas, self.inverted)
        diverged = np.isnan(self.exact[:, 0])
        if not diverged.all():
            sentences.append(f"A table's expected values are inverted at {where}.")
        if diverged.any():
            where = lambdas_text(self.lambdas, diverged)
            sentences.append(f"A table diverges at {where}.")
        return " ".join(sentences)

    def shown(self) -> list[Part]:
        return [self.summary, self.tables["prefixes"].where(slice(_MOST_STEPS_SHOWN))]

    def main_table(self) -> Table:
        return self.tables["prefixes"]

    def as_dict(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "prefixes_favouring_worse": self.misleading,
            **self.tables,
        }
