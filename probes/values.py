"""What did the learner come to believe, and how wrong is it?"""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array, spans
from tmpb_probe.errors import Undefined
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.networks import Model
from tmpb_probe.probes.core.pooling import probe
from tmpb_probe.probes.core.preference import preferences
from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.states import (
    chosen_gap,
    door_step_cells,
    door_step_keys,
    evenly,
    start_states,
    state_names,
)
from tmpb_probe.probes.core.steps import Steps, Window
from tmpb_probe.probes.core.table import Table, text
from tmpb_probe.tasks.base import TERMINAL

_COURSE_POINTS = 201
_NEGLIGIBLE_TAIL, _RARELY = 1e-3, 0.01


def _describe(result: Result) -> str:
    sentence = f"The RMS error against {result.about.get('reference')} is {text(result.need('rms_error'), 3)}."
    if result.metrics["true_gap"] is not None:
        sentence += f" {result.about['gap']} is {text(result.need('gap'), 3)}, and truly {text(result.need('true_gap'), 3)}."
    if (inverted := result.metrics["inverted"]) is None:
        return sentence
    tied = result.metrics["tied"]
    if not isinstance(inverted, bool):
        ties = f", and {tied:.0%} are tied" if tied else ""
        return f"{sentence} {inverted:.0%} of the seeds are inverted (they prefer a worse door){ties}."
    outcome = (
        "inverted: it prefers a worse door"
        if inverted
        else "tied: it prefers no door"
        if tied
        else "not inverted"
    )
    return f"{sentence} The run is {outcome}."


@probe(channels=("weights",), describe=_describe)
def values(
    run: Recording,
    *,
    window: Window = None,
    peak_threshold: float | None = None,
    model: Any = None,
) -> Result:
    """Estimates at the window's last weights, against true values or, where those are unknown, observed returns."""
    steps = Steps(run, window, peak_threshold)
    result = steps.new_result(
        reference="true values" if "true_value" in run else "observed returns"
    )
    with result.defining(
        "rms_error",
        "mean_rms_error",
        "start_value",
        "gap",
        "true_gap",
        "inverted",
        "tied",
    ):
        network, weights = Model(run, model), run.weights_at(steps.last)[None]
        _starts(steps, network, weights, result)
        if "true_value" in run:
            _against_truth(steps, network, weights, result)
        else:
            result.reasons["mean_rms_error"] = (
                "it needs true values, and this task's are unknown"
            )
    if "true_value" not in run:
        result.notes.append(
            "True values are unknown, so errors are against observed returns, whose own spread they include."
        )
        _against_returns(steps, model, result)
    with result.defining("late_abs_td_error"):
        late = slice(steps.rows.start + steps.last_tenth, steps.rows.stop)
        result.put({"late_abs_td_error": np.abs(run.read("td_error", late)).mean()})
    return result


def _starts(steps: Steps, model: Model, weights: Array, result: Result) -> None:
    run, starts = steps.run, start_states(steps.run)
    met, counts = np.unique(
        run.take("state", steps.rows.start + steps.starts[:-1]), return_counts=True
    )
    result.put({"start_value": model.values(weights, met)[0] @ counts / counts.sum()})
    with result.defining("gap", "true_gap", "inverted", "tied"):
        if len(starts) < 2:
            raise Undefined("there are not two doors to compare")
        states, gap = np.array(list(starts.values())), chosen_gap(run, None, None)
        doors = {"estimate": model.values(weights, states)[0]}
        result.about["gap"] = gap.name
        result.put({"gap": model.values(weights, gap.states)[0] @ gap.signs})
        if "true_value" in run:
            doors["true_value"] = run["true_value"][states]
        result.tables["doors"] = Table(
            {"door": [run.doors[door] for door in starts]}, doors
        )
        if "true_value" not in run:
            raise Undefined("it needs true values, and this task's are unknown")
        result.put({"true_gap": run["true_value"][gap.states] @ gap.signs})
        if run.status == "diverged":
            raise Undefined("the run diverged")
        result.put(
            dict(
                zip(
                    ("inverted", "tied"),
                    preferences(doors["estimate"], doors["true_value"]),
                    strict=True,
                )
            )
        )


def _against_truth(steps: Steps, model: Model, weights: Array, result: Result) -> None:
    run, states = steps.run, np.flatnonzero(np.isfinite(steps.run["true_value"]))
    truth, estimate = (
        run["true_value"][states],
        model.values(weights, np.arange(len(run["true_value"])))[0],
    )
    keys: dict[str, Any] = {"state": state_names(run, states)}
    if "state_door" in run:
        keys |= {
            "door": np.array(run.doors)[run["state_door"]],
            "step": run["state_t"] + 1,
        }
    columns = {
        "estimate": estimate[states],
        "true_value": truth,
        "td_error": _td_errors_left(steps, estimate)[states],
    }
    result.tables["states"] = Table(keys, columns)
    result.put({"rms_error": np.sqrt(np.mean((estimate[states] - truth) ** 2))})

    snapshots = run["snapshot"]
    rows = slice(*np.searchsorted(snapshots, [steps.first, steps.last + 1]).tolist())
    network = model.at(states)
    watched = np.searchsorted(
        states, list(start_states(run).values())[:20] or run.read("state", slice(1))
    )

    def errors(_: slice, block: Array) -> Array:
        parts = (
            network.values(block[part])
            for part in spans(0, len(block), 8 * len(states) * (1 + model.units))
        )
        return np.concatenate(
            [
                np.column_stack([np.sqrt(np.mean((v - truth) ** 2, 1)), v[:, watched]])
                for v in parts
            ]
        )

    course = np.concatenate(list(run.map_blocks("weights", rows, errors)))
    shown = evenly(np.arange(len(course)), _COURSE_POINTS)
    names = [f"V({name})" for name in state_names(run, states[watched])]
    result.tables["course"] = Table(
        {"episode": snapshots[rows][shown]},
        dict(zip(["rms_error", *names], course[shown].T, strict=True)),
    )
    if run.every > 1:
        result.reasons["mean_rms_error"] = (
            "it needs the weights after every episode; record with --every 1"
        )
    else:
        result.put({"mean_rms_error": course[1:, 0].mean()})


def _td_errors_left(steps: Steps, estimate: Array) -> Array:
    """Each state's mean δ over the window's transitions, under the last weights."""
    run, sums = steps.run, np.zeros((2, len(estimate)))
    for rows in spans(steps.rows.start, steps.rows.stop, 32):
        state, following, reward = (
            run.read(name, rows) for name in ("state", "next_state", "reward")
        )
        target = reward + run.settings["gamma"] * np.where(
            following == TERMINAL, 0, estimate[following]
        )
        sums += (
            np.bincount(state, target, len(estimate)),
            np.bincount(state, None, len(estimate)),
        )
    return np.asarray(sums[0] / sums[1] - estimate)


def _against_returns(steps: Steps, module: Any, result: Result) -> None:
    run, longest = steps.run, int(np.diff(steps.starts).max())
    with result.defining("rms_error", "online_rms_error"):
        returns, complete = _returns(steps)
        columns = {"return": returns}
        with result.defining("online_rms_error"):
            columns["online_estimate"] = run.read("value", steps.rows)[complete]
            result.put(
                {
                    "online_rms_error": np.sqrt(
                        np.mean((columns["online_estimate"] - returns) ** 2)
                    )
                }
            )
        with result.defining("rms_error"):
            states, position = np.unique(
                run.read("state", steps.rows)[complete], return_inverse=True
            )
            columns["estimate"] = Model(run, module).values(
                run.weights_at(steps.last)[None], states
            )[0, position]
            result.put(
                {"rms_error": np.sqrt(np.mean((columns["estimate"] - returns) ** 2))}
            )
        if "td_error" in run:
            columns["online_td_error"] = run.read("td_error", steps.rows)[complete]
        cells, position = np.unique(
            door_step_cells(run, steps.rows, longest)[complete], return_inverse=True
        )
        means = {
            name: np.bincount(position, column) / np.bincount(position)
            for name, column in columns.items()
        }
        result.tables["steps"] = Table(door_step_keys(run, cells, longest), means)
        if not complete.all():
            result.notes.append(
                "Steps too near a time limit, or the end of the run, to show a whole return are left out."
            )


def _returns(steps: Steps) -> tuple[Array, Array]:
    """The discounted returns that are complete, or lack only a negligible tail, and which steps have one."""
    gamma = steps.run.settings.get("gamma")
    if not isinstance(gamma, int | float):
        raise Undefined("returns need the discount; pass gamma to the Recorder")
    returns, lengths = (
        steps.run.read("reward", steps.rows).copy(),
        np.diff(steps.starts),
    )
    remaining = np.repeat(steps.starts[1:], lengths) - np.arange(len(returns))
    for reach in 2 ** np.arange(
        int(lengths.max() - 1).bit_length()
    ):  # each pass doubles the rewards summed
        returns[:-reach] += np.where(
            remaining[:-reach] > reach, gamma**reach * returns[reach:], 0
        )
    ends = {
        name: steps.run.read(name, steps.rows)[steps.starts[1:] - 1] > 0
        for name in ("terminated", "truncated")
    }
    complete = np.repeat(ends["terminated"], lengths) | (
        float(gamma) ** remaining <= _NEGLIGIBLE_TAIL
    )
    if ends["truncated"].mean() > _RARELY:
        # Keeping just the episodes that ended in time would keep the short returns. So t alone decides.
        room = lengths[ends["truncated"]].min() - steps.run.read("t", steps.rows)
        complete &= float(gamma) ** room.clip(0) <= _NEGLIGIBLE_TAIL
    if not complete.any():
        raise Undefined(
            "a time limit, or the end of the run, comes too soon to show whole returns"
        )
    return returns[complete], complete
