"""A table's cell: a sure reward, or a gamble such as `30@0.05` or `12@25% -4@1/2`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.domains import REWARD
from tmpb_probe.errors import BadInput

MAX_OUTCOMES = 1000
_ROUNDING = 1e-12  # chances that sum to within this of 1 sum to 1
_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_OUTCOME = re.compile(
    rf"(?P<amount>{_NUMBER})@(?P<chance>{_NUMBER})"
    r"(?:(?P<percent>%)|/(?P<divisor>[1-9][0-9]{0,15}))?"
)


class Outcome(NamedTuple):
    """One thing that a step may pay."""

    amount: float
    chance: float


@dataclass(frozen=True)
class Gamble:
    """Two or more different outcomes, the largest first, whose chances sum to 1."""

    outcomes: tuple[Outcome, ...]


Reward = float | Gamble


class Gambles(NamedTuple):
    """A table's gambles, as the trainer draws them.

    State s has the outcomes start[s]:start[s + 1], and none if its reward is sure.
    """

    start: Array
    cumulative_chance: Array  # ends at 1 in each state
    amount: Array


def outcomes_of(reward: Reward) -> tuple[Outcome, ...]:
    """What a cell may pay; a sure reward has one outcome."""
    if isinstance(reward, Gamble):
        return reward.outcomes
    return (Outcome(reward, 1.0),)


def expected(reward: Reward) -> float:
    """What a cell pays on average."""
    return math.fsum(amount * chance for amount, chance in outcomes_of(reward))


def scaled(reward: Reward, factor: float) -> Reward:
    """The cell with every amount multiplied by `factor`."""
    return _merged(
        Outcome(amount * factor, chance) for amount, chance in outcomes_of(reward)
    )


def added(first: Reward, second: Reward) -> Reward:
    """The cell that pays both, each drawn on its own."""
    return _merged(
        Outcome(one.amount + other.amount, one.chance * other.chance)
        for one in outcomes_of(first)
        for other in outcomes_of(second)
    )


def checked_reward(where: str, cell: Any) -> Reward:
    """The reward that a number or a text stands for. A refusal starts with `where`."""
    if isinstance(cell, Gamble):
        return cell
    if isinstance(cell, str) and "@" in cell:
        return _parsed(where, cell)
    reward: float = REWARD.check(f"{where}: a reward", cell)
    return reward


def packed(rewards: Sequence[Reward]) -> Gambles | None:
    """The gambles among each state's rewards, or None if all are sure."""
    gambles = {
        state: reward.outcomes
        for state, reward in enumerate(rewards)
        if isinstance(reward, Gamble)
    }
    if not gambles:
        return None
    counts = [len(gambles.get(state, ())) for state in range(len(rewards))]
    cumulative: list[float] = []
    amounts: list[float] = []
    for outcomes in gambles.values():
        cumulative.extend(np.cumsum([outcome.chance for outcome in outcomes]))
        cumulative[-1] = 1.0
        amounts.extend(outcome.amount for outcome in outcomes)
    return Gambles(np.cumsum([0, *counts]), np.array(cumulative), np.array(amounts))


def _parsed(where: str, cell: str) -> Reward:
    # Spaces part the outcomes, but may also stand around a sign within one.
    text = " ".join(cell.replace("−", "-").split())
    words = re.sub(r" ?([@/]) ?| (%)", r"\1\2", text).split()
    if len(words) > MAX_OUTCOMES:
        raise BadInput(f"{where}: a gamble may have {MAX_OUTCOMES:,} outcomes at most")
    outcomes = [_outcome(where, cell, word) for word in words]
    total = math.fsum(outcome.chance for outcome in outcomes)
    if total > 1 + _ROUNDING:
        raise BadInput(
            f"{where}: the probabilities in {cell!r} sum to {total:.12g}, which is "
            "past 1; write each as 0.05 or 5%"
        )
    if total < 1 - _ROUNDING:
        outcomes.append(Outcome(0.0, 1 - total))
    return _merged(outcomes)


def _outcome(where: str, cell: str, word: str) -> Outcome:
    found = _OUTCOME.fullmatch(word)
    if not found:
        raise BadInput(
            f"{where}: {cell!r} is not a gamble; write REWARD@PROBABILITY, with spaces "
            "between outcomes, as in 30@0.05 or 12@25% -4@50%"
        )
    divisor = 100 if found["percent"] else int(found["divisor"] or 1)
    chance = float(found["chance"]) / divisor
    if chance < 0:
        raise BadInput(f"{where}: {cell!r} has a probability below 0")
    return Outcome(REWARD.check(f"{where}: a reward", found["amount"]), chance)


def _merged(outcomes: Iterable[Outcome]) -> Reward:
    """One form for equal gambles, however they are written, so they draw alike."""
    chances: defaultdict[float, float] = defaultdict(float)
    for amount, chance in outcomes:
        if chance > 0:
            chances[amount] += chance
    amounts = sorted(chances, key=lambda amount: (abs(amount), amount), reverse=True)
    if len(amounts) == 1:
        return amounts[0]
    return Gamble(tuple(Outcome(amount, chances[amount]) for amount in amounts))
