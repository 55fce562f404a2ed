"""What a decision rule gives."""

from typing import Literal, NamedTuple

from tmpb_probe.arrays import Array
from tmpb_probe.probes.core import statistics

Outcome = Literal["supported", "refuted", "inconclusive"]
OUTCOMES: tuple[Outcome, ...] = ("supported", "refuted", "inconclusive")


class Effect(NamedTuple):
    """The number that a finding turns on, with its 95% interval."""

    name: str
    value: float
    low: float
    high: float


class Finding(NamedTuple):
    """A verdict, and a clause that gives its reason."""

    verdict: Outcome
    why: str
    effect: Effect | None = None


def mean_effect(name: str, by_seed: Array) -> Effect:
    """The mean of one number for each seed."""
    low, high = statistics.t_interval(by_seed)
    return Effect(name, float(statistics.mean(by_seed)), float(low), float(high))
