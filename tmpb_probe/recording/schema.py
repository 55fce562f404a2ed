"""The datasets of a recording, declared once."""

from collections.abc import Iterable
from typing import NamedTuple

from tmpb_probe.errors import BadInput


class Field(NamedTuple):
    dims: tuple[str, ...]
    dtype: str
    description: str


_STEP = ("step",)
FIELDS = {
    "episode": Field(_STEP, "i4", "Episode, counted from 0"),
    "t": Field(_STEP, "i4", "Step within the episode, counted from 0"),
    "door": Field(_STEP, "i4", "The episode's door, counted from 0"),
    "state": Field(_STEP, "i8", "Row of `observations` that the step starts from"),
    "next_state": Field(_STEP, "i8", "Row of `observations` that the step leads to; -1 if terminal"),
    "terminated": Field(_STEP, "i1", "1 where the step reaches a terminal state"),
    "truncated": Field(_STEP, "i1", "1 where a time limit ends the episode"),
    "reward": Field(_STEP, "f8", "Reward of the step"),
    "value": Field(_STEP, "f8", "Value of the step's state, as the learner saw it"),
    "td_error": Field(_STEP, "f8", "TD error, as the learner saw it"),
    "trace_norm": Field(_STEP, "f8", "Euclidean norm of the eligibility trace"),
    "update_norm": Field(_STEP, "f8", "Euclidean norm of the step's update"),
    "update": Field(("step", "weight"), "f4", "What the step added to the weights"),
    "hidden": Field(("step", "unit"), "f4", "Hidden activations at the step's state, before the update"),
    "trace": Field(("step", "weight"), "f4", "Eligibility trace"),
    "carry": Field(("kept_episode", "weight"), "f8", "What momentum from earlier episodes added to the weights"),
    "weights": Field(("snapshot", "weight"), "f8", "Weights after `snapshot` episodes"),
    "momentum": Field(("snapshot", "weight"), "f8", "The optimizer's first moment of the ascent direction"),
    "second_moment": Field(("snapshot", "weight"), "f8", "The optimizer's second moment"),
    "observations": Field(("state_number", "input"), "f8", "The model's input in each state"),
    "true_value": Field(("state_number",), "f8", "True value of the state; NaN if it is terminal or never met"),
    "state_door": Field(("state_number",), "i4", "The state's door"),
    "state_t": Field(("state_number",), "i4", "The state's step within its door, counted from 0"),
    "state_reward": Field(("state_number",), "f8", "Reward paid on leaving the state"),
    "weight_layer": Field(("weight",), "i4", "The weight's layer, counted from 0"),
    "weight_unit": Field(("weight",), "i4", "Hidden unit that the weight feeds or, in the last layer, reads; else -1"),
    "unit_layer": Field(("unit",), "i4", "The unit's hidden layer, counted from 0"),
}
DIMENSIONS = {
    "step": "Step of the run, counted from 0",
    "kept_step": "Steps for which wide channels were kept",
    "kept_episode": "Episodes for which wide channels were kept",
    "snapshot": "Episodes completed",
    "state_number": "State",
    "input": "Input of the model",
    "weight": "Weight, in the order of torch's parameters_to_vector",
    "unit": "Hidden unit",
}
FIELDS |= {name: Field((name,), "i8", description) for name, description in DIMENSIONS.items()}
COUNTERS = ("step", "state_number", "input", "weight", "unit")  # 0, 1, 2, …: in files only, for xarray
REQUIRED = ("episode", "t", "state", "terminated", "truncated", "reward", "observations", "weight_layer", "weight_unit")

# What `--channels` chooses among. Everything else is always recorded.
CHANNELS = {
    "update": ("update", "carry"),
    "hidden": ("hidden",),
    "weights": ("weights",),
    "trace": ("trace",),
    "optimizer": ("momentum", "second_moment"),
}
DEFAULT_CHANNELS = ("update", "hidden", "weights")


def dims_of(name: str, thinned: bool) -> tuple[str, ...]:
    dims = FIELDS[name].dims
    return ("kept_step", dims[1]) if thinned and dims[0] == "step" and len(dims) == 2 else dims


def checked_channels(channels: str | Iterable[str]) -> tuple[str, ...]:
    names = {name.strip().lower() for name in (channels.split(",") if isinstance(channels, str) else channels)}
    always = {name for name, field in FIELDS.items() if field.dims == _STEP}
    if unknown := names - always - {*CHANNELS, "all", "none"}:
        raise BadInput(f"--channels takes all, none or a list of {', '.join(CHANNELS)}, not {min(unknown)!r}")
    return tuple(name for name in CHANNELS if name in names or "all" in names)
