"""Following momentum in format 1, which kept only what each step added at once."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.momentum import sum_backwards, tail_steps
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.sources import Computed, Source

# Those of the Adam that wrote format 1.
_BETA1 = 0.9
_BETA2 = 0.999

_STEPS_EXAMINED = 2000
_ENOUGH_SIGNS = 8


def of_trainer(
    header: Header, datasets: dict[str, Source]
) -> tuple[Header, dict[str, Source]]:
    """Add `size`, `contribution` and `spent`, or say why they cannot be had."""
    adam = header.settings["opt"] == "adam"
    if not adam and not header.settings.get("momentum"):
        return header, datasets
    every_update = "update" in datasets and header.every == 1
    if adam:
        known = header.episodic and every_update and "second_moment" in datasets
    else:
        known = header.episodic or every_update
    if not known:
        return replace(header, no_sizes=_record_again(header)), datasets
    if not datasets["reward"].shape[0]:
        return header, datasets
    return header, datasets | _Following(header, datasets).added()


def _record_again(header: Header) -> str:
    reason = "this file of format 1 lacks what it takes to follow momentum"
    if not header.command:
        return f"{reason}; record it again with this version"
    return f"{reason}; record it again with `{header.command}`"


class _Following:
    """A step's contribution is what its gradient added at once, over `spent`."""

    def __init__(self, header: Header, datasets: Mapping[str, Source]) -> None:
        self._header = header
        self._datasets = datasets
        self._adam = header.settings["opt"] == "adam"
        self._decay = _BETA1 if self._adam else header.settings["momentum"]
        self._steps = datasets["reward"].shape[0]
        self._weights = datasets["weight_layer"].shape[0]
        last = self._optimizer_steps(np.array([self._steps - 1]))
        self._optimizer_step_count = int(last[0]) + 1

    def added(self) -> dict[str, Source]:
        single = np.dtype("f4")
        added: dict[str, Source] = {
            "size": Computed((self._steps,), np.dtype("f8"), self._sizes)
        }
        if "update" in self._datasets:
            shape = self._datasets["update"].shape
            added["contribution"] = Computed(shape, single, self._contributions)
        if "update" in self._datasets and self._header.every == 1:
            shape = (self._optimizer_step_count, self._weights)
            added["spent"] = Computed(shape, single, self._spent_by_weight)
        return added

    def _optimizer_steps(self, steps: Array) -> Array:
        if not self._header.episodic:
            return steps
        episodes = self._datasets["episode"][steps[0] : steps[-1] + 1]
        return np.asarray(episodes[steps - steps[0]])

    def _scales(self, start: int, stop: int) -> Array:
        """Up to a constant factor. Under SGD one column serves every weight."""
        if not self._adam:
            return np.ones((stop - start, 1))
        taken = np.arange(start + 1, stop + 1)[:, None]
        second_moment = self._datasets["second_moment"][start + 1 : stop + 1]
        root = np.sqrt(second_moment / (1 - _BETA2**taken))
        scales = 1 / (1 - _BETA1**taken) / (root + self._header.settings["eps"])
        return np.asarray(scales)

    def _spent(self, start: int, stop: int) -> Array:
        reach = min(stop + tail_steps(self._decay), self._optimizer_step_count)
        scales = self._scales(start, reach)
        totals = scales.copy()
        sum_backwards(totals, np.full(len(totals), self._decay))
        return np.asarray(scales / totals)[: stop - start]

    def _spent_by_weight(self, start: int, stop: int) -> Array:
        return np.broadcast_to(self._spent(start, stop), (stop - start, self._weights))

    def _spent_at(self, steps: Array) -> Array:
        numbers = self._optimizer_steps(steps)
        spent = self._spent(int(numbers[0]), int(numbers[-1]) + 1)
        return np.asarray(spent[numbers - numbers[0]])

    def _contributions(self, start: int, stop: int) -> Array:
        updates = self._datasets["update"]
        at_once = updates[start:stop].astype(float)
        if not self._header.episodic:  # an online update holds the earlier momentum
            earlier = updates[max(0, start - 1) : stop - 1]
            at_once[len(at_once) - len(earlier) :] -= self._decay * earlier.astype(
                float
            )
        steps = np.arange(start, stop)
        if "kept_step" in self._datasets:
            steps = self._datasets["kept_step"][start:stop]
        return np.asarray(at_once / self._spent_at(steps))

    def _sizes(self, start: int, stop: int) -> Array:
        if self._header.episodic and not self._adam:
            at_once = self._datasets["update_norm"][start:stop]
            return np.asarray(at_once / self._spent_at(np.arange(start, stop))[:, 0])
        sizes = []
        for span in spans(start, stop, 8 * self._weights):
            contributions = self._contributions(span.start, span.stop)
            sizes.append(np.linalg.norm(contributions, axis=1))
        return np.concatenate(sizes)


def is_ruled_out(datasets: Mapping[str, Source]) -> bool:
    """Whether the first updates of a user's loop show that it had no momentum.

    Momentum can neither stop a weight dead nor turn it round at every turn of δ.
    """
    if "update" not in datasets:
        return False
    first_rows = next(spans(0, _STEPS_EXAMINED, datasets["update"].shape[1]))
    updates = datasets["update"][first_rows]
    steps = np.arange(len(updates))
    if "kept_step" in datasets:
        steps = datasets["kept_step"][first_rows]
    consecutive = np.diff(steps) == 1
    if _stops_dead(updates, consecutive):
        return True
    if "td_error" not in datasets:
        return False
    td_errors = datasets["td_error"][: steps[-1] + 1][steps]
    return _follows_every_turn(updates, td_errors, consecutive)


def _stops_dead(updates: Array, consecutive: Array) -> bool:
    """Whether the fastest weight of a step often rests at the next, as others move."""
    fastest = np.abs(updates[:-1]).argmax(1)
    rests = updates[1:][np.arange(len(fastest)), fastest] == 0
    moves = np.count_nonzero(updates, axis=1) > 0
    comparable = consecutive & moves[:-1] & moves[1:]
    return bool((rests & comparable).sum() > comparable.sum() / 4)


def _follows_every_turn(updates: Array, td_errors: Array, consecutive: Array) -> bool:
    """Whether some weight, such as the last bias, always moves with the sign of δ."""
    signs = np.sign(td_errors)
    turns = consecutive & (signs[:-1] * signs[1:] < 0)
    moves = updates != 0
    agreement = np.abs(signs @ np.sign(updates))
    always = agreement == moves.sum(0)
    turns_seen = (moves[:-1] & moves[1:])[turns].sum(0)
    mostly_moving = moves.mean(0) > 0.5
    return bool((always & mostly_moving & (turns_seen >= _ENOUGH_SIGNS)).any())
