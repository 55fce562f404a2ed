"""The datasets of a recording, declared once.

A run has three tables: transitions (`step`), optimizer steps (`optimizer_step`), and
rows (`row`), each the use of one transition in one optimizer step. Where every
transition is used once, as it happens, the transitions are the rows and `row_step` is
absent.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import BadInput

AS_GIVEN = "as given"


class Field(NamedTuple):
    """A dataset. `dtype` is numpy's code, or `AS_GIVEN` for the data's own type."""

    dims: tuple[str, ...]
    dtype: str
    description: str


_STEP = ("step",)
_STEP_BY_WEIGHT = ("step", "weight")
_SNAPSHOT_BY_WEIGHT = ("snapshot", "weight")
_OPTIMIZER_STEP_BY_WATCH = ("optimizer_step", "watch")
_STATE = ("state_number",)

_TRANSITIONS = {
    "episode": Field(
        _STEP, "i4", "Episode, counted from 0 in the order of first steps"
    ),
    "t": Field(_STEP, "i4", "Step within the episode, counted from 0"),
    "env": Field(_STEP, "i4", "Which of several environments, counted from 0"),
    "door": Field(_STEP, "i4", "The episode's door, counted from 0"),
    "state": Field(_STEP, "i8", "Row of `observations` that the step starts from"),
    "next_state": Field(
        _STEP, "i8", "Row of `observations` that the step leads to; -1 if terminal"
    ),
    "action": Field(("step", "action_part"), AS_GIVEN, "The action, flattened"),
    "terminated": Field(_STEP, "i1", "1 where the step reaches a terminal state"),
    "truncated": Field(_STEP, "i1", "1 where a time limit ends the episode"),
    "reward": Field(_STEP, "f8", "Reward of the step"),
    "value": Field(_STEP, "f8", "Value of the step's state, as the learner saw it"),
    "td_error": Field(_STEP, "f8", "TD error, as the learner saw it"),
    "trace_norm": Field(_STEP, "f8", "Euclidean norm of the eligibility trace"),
    "update_norm": Field(_STEP, "f8", "Euclidean norm of the step's update"),
    "size": Field(_STEP, "f8", "Euclidean norm of the step's contribution"),
    "update": Field(_STEP_BY_WEIGHT, "f4", "What the step added to the weights"),
    "contribution": Field(
        _STEP_BY_WEIGHT,
        "f4",
        "What the step's gradient added to the weights, then and later",
    ),
    "other_update": Field(
        _STEP_BY_WEIGHT,
        "f4",
        "The part of the update that is no step's, such as weight decay",
    ),
    "hidden": Field(
        ("step", "unit"),
        "f4",
        "Hidden activations at the step's state, before the update",
    ),
    "trace": Field(_STEP_BY_WEIGHT, "f4", "Eligibility trace"),
}
_ROWS = {
    "row_step": Field(("row",), "i8", "The transition that the row uses"),
    "row_optimizer_step": Field(
        ("row",), "i8", "The optimizer step that the row enters; never falls"
    ),
    "row_td_error": Field(("row",), "f4", "The row's TD error, as the learner saw it"),
    "row_size": Field(("row",), "f4", "Euclidean norm of the row's contribution"),
    "row_credit": Field(
        ("row", "watch"),
        "f4",
        "How far the row moved each watched quantity, then and later",
    ),
}
_OPTIMIZER_STEPS = {
    "steps_before": Field(
        ("optimizer_step",), "i8", "Transitions recorded before the optimizer step"
    ),
    "watched_first": Field(("watch",), "f8", "Each watched quantity before training"),
    "watched": Field(
        _OPTIMIZER_STEP_BY_WATCH, "f8", "Each watched quantity after the optimizer step"
    ),
    "other_credit": Field(
        _OPTIMIZER_STEP_BY_WATCH,
        "f8",
        "How far it was moved at this optimizer step by no row",
    ),
    "carry_credit": Field(
        _OPTIMIZER_STEP_BY_WATCH,
        "f8",
        "How far earlier rows move it from this optimizer step on",
    ),
    "spent": Field(
        ("optimizer_step", "weight"),
        "f4",
        "Fraction of what momentum has yet to add that this step adds",
    ),
    "carry": Field(
        ("kept_episode", "weight"),
        "f8",
        "What momentum from earlier episodes added to the weights",
    ),
    "weights": Field(_SNAPSHOT_BY_WEIGHT, "f8", "Weights after `snapshot` episodes"),
    "momentum": Field(
        _SNAPSHOT_BY_WEIGHT,
        "f8",
        "The optimizer's first moment of the ascent direction",
    ),
    "second_moment": Field(_SNAPSHOT_BY_WEIGHT, "f8", "The optimizer's second moment"),
}
_TASK_AND_MODEL = {
    "observations": Field(
        ("state_number", "input"), AS_GIVEN, "The model's input in each state"
    ),
    "true_value": Field(
        _STATE, "f8", "True value of the state; NaN if it is terminal or never met"
    ),
    "state_door": Field(_STATE, "i4", "The state's door"),
    "state_t": Field(_STATE, "i4", "The state's step within its door, counted from 0"),
    "state_reward": Field(_STATE, "f8", "Expected reward on leaving the state"),
    "weight_layer": Field(("weight",), "i4", "The weight's layer, counted from 0"),
    "weight_unit": Field(
        ("weight",),
        "i4",
        "Hidden unit that the weight feeds or, in the last layer, reads; else -1",
    ),
    "unit_layer": Field(("unit",), "i4", "The unit's hidden layer, counted from 0"),
}
DATASETS = _TRANSITIONS | _ROWS | _OPTIMIZER_STEPS | _TASK_AND_MODEL

# 0, 1, 2, …: in files only, for xarray.
COUNTERS = {
    "step": "Step of the run, counted from 0",
    "row": "Use of a transition in an optimizer step",
    "optimizer_step": "Change of the weights",
    "watch": "Watched quantity",
    "action_part": "Part of an action",
    "state_number": "State",
    "input": "Input of the model",
    "weight": "Weight, in the order of torch's parameters_to_vector",
    "unit": "Hidden unit",
}
DIMENSIONS = COUNTERS | {
    "kept_step": "Steps for which wide channels were kept",
    "kept_episode": "Episodes for which wide channels were kept",
    "snapshot": "Episodes completed",
}
FIELDS = DATASETS | {
    name: Field((name,), "i8", description) for name, description in DIMENSIONS.items()
}
REQUIRED = (
    "episode",
    "t",
    "state",
    "terminated",
    "truncated",
    "reward",
    "observations",
    "weight_layer",
    "weight_unit",
)

# What `--channels` chooses among. Everything else is always recorded.
CHANNELS = {
    "update": ("update", "carry", "contribution", "other_update", "spent"),
    "hidden": ("hidden",),
    "weights": ("weights",),
    "trace": ("trace",),
    "optimizer": ("momentum", "second_moment"),
}
DEFAULT_CHANNELS = ("update", "hidden", "weights")
WIDE = frozenset(name for names in CHANNELS.values() for name in names)


def as_stored(name: str, rows: Any) -> Array:
    """Rows of a dataset, in its type."""
    dtype = FIELDS[name].dtype
    if dtype == AS_GIVEN:
        return np.asarray(rows)
    return np.asarray(rows, dtype)


def dims_of(name: str, thinned: bool) -> tuple[str, ...]:
    """A dataset's dimensions. A `thinned` run has wide channels for some steps only."""
    dims = FIELDS[name].dims
    if thinned and name in WIDE and dims[0] == "step":
        return ("kept_step", *dims[1:])
    return dims


def checked_channels(channels: str | Iterable[str]) -> tuple[str, ...]:
    """The wide channels that a user's list stands for."""
    if isinstance(channels, str):
        channels = channels.split(",")
    names = {name.strip().lower() for name in channels}
    always_recorded = {name for name, field in FIELDS.items() if field.dims == _STEP}
    unknown = names - always_recorded - {*CHANNELS, "all", "none"}
    if unknown:
        raise BadInput(
            f"--channels takes all, none or a list of {', '.join(CHANNELS)}, "
            f"not {min(unknown)!r}"
        )
    return tuple(name for name in CHANNELS if name in names or "all" in names)
