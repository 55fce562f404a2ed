"""Following a gradient through momentum, for the trainer, the Recorder and the probes alike.

An optimizer's step j moves the weights by Sⱼ ⊙ mⱼ, with mⱼ = β mⱼ₋₁ + Σg. A direction g that enters at step k
therefore goes on moving them:

    contribution = g ⊙ Tₖ      Tₖ = Sₖ + β Tₖ₊₁
    credit       = g · Uₖ      Uₖ = Sₖ ⊙ ḡₖ + β Uₖ₊₁

Both are sums backwards in time. A recording keeps the fraction Fₖ = Sₖ / Tₖ as `spent`, which gives a credit with
no knowledge of the optimizer: credit = contribution · Gₖ, with Gₖ = Fₖ ⊙ ḡₖ + (1 − Fₖ) ⊙ Gₖ₊₁.
"""

import math

import numpy as np

from tmpb_probe.arrays import Array

NEGLIGIBLE = 1e-6


def tail_steps(decay: float) -> int:
    """After this many optimizer steps, what is left of a gradient is negligible."""
    if decay == 0:
        return 0
    return math.ceil(math.log(NEGLIGIBLE) / math.log(decay))


def sum_backwards(terms: Array, kept: Array) -> None:
    """In place along the first axis: Xₖ = termsₖ + keptₖ ⊙ Xₖ₊₁. The last entry stays."""
    for k in range(len(terms) - 2, -1, -1):
        terms[k] += kept[k] * terms[k + 1]


class LookAhead:
    """Takes the terms of optimizer steps in order, and gives each step's sum once the steps after it have settled it.

    It holds at most two tails of steps. The sums do not depend on how the steps are split among calls.
    """

    def __init__(self, largest_decay: float) -> None:
        self._tail = tail_steps(largest_decay)
        self._terms: list[Array] = []
        self._decays: list[Array] = []
        self._held = 0

    def push(self, terms: Array, decays: Array) -> Array:
        """Add steps along the first axis, and return the sums of the oldest unsettled steps, if any.

        `decays[k]` is the β by which step k multiplied the earlier momentum; it broadcasts against `terms[k]`.
        """
        if self._tail == 0:
            return terms
        self._terms.append(terms)
        self._decays.append(decays)
        self._held += len(terms)
        settled = (self._held // self._tail - 1) * self._tail
        if settled <= 0:
            return terms[:0]

        terms = np.concatenate(self._terms)
        decays = np.concatenate(self._decays)
        sums = np.empty_like(terms[:settled])
        for start in range(0, settled, self._tail):
            stop = start + 2 * self._tail
            window = terms[start:stop].copy()
            sum_backwards(window, decays[start + 1 : stop])
            sums[start : start + self._tail] = window[: self._tail]
        self._terms = [terms[settled:].copy()]
        self._decays = [decays[settled:].copy()]
        self._held -= settled
        return sums

    def rest(self) -> Array:
        """The sums of the steps still held, if the run ends here. Empty if there are none."""
        if not self._held:
            return np.empty(0)
        sums = np.concatenate(self._terms)
        sum_backwards(sums, np.concatenate(self._decays)[1:])
        return sums
