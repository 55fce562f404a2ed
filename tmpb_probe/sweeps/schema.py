"""The arrays of a sweep, declared once."""

from typing import NamedTuple

PLACE = "place"  # stands for `door`, or for `state` in a task without doors


class Field(NamedTuple):
    """An array. Its dimensions are the sweep's axes, followed by `dims`."""

    dims: tuple[str, ...]
    description: str


_SEED = ("seed",)
FIELDS = {
    "value": Field(
        ("seed", PLACE), "Final estimate; NaN if the run diverged or collapsed"
    ),
    "true_value": Field((PLACE,), "True value; NaN where it is unknown"),
    "diverged": Field(_SEED, "1 if the run diverged"),
    "collapsed": Field(_SEED, "1 if the run gives every state the same value"),
    "rms_error": Field(_SEED, "RMS error over all states after the last episode"),
    "first_rms_error": Field(_SEED, "RMS error over all states before training"),
    "mean_rms_error": Field(
        _SEED, "RMS error over all states, averaged over the ends of all episodes"
    ),
    "chosen_fraction": Field(
        ("seed", PLACE), "Fraction of the episodes that went through the door"
    ),
    "lost_return": Field(
        _SEED, "Mean over episodes of the best door's true value less the chosen one's"
    ),
    "checkpoint_value": Field(
        ("seed", "checkpoint", PLACE),
        "Estimate at each checkpoint; NaN once the run has diverged or collapsed",
    ),
    "checkpoint_chosen_fraction": Field(
        ("seed", "checkpoint", PLACE), "chosen_fraction since the checkpoint before"
    ),
    "checkpoint_lost_return": Field(
        ("seed", "checkpoint"), "lost_return since the checkpoint before"
    ),
    "checkpoint_episode": Field(
        ("checkpoint",), "Episodes completed at each checkpoint"
    ),
}
METRIC = Field(
    _SEED, "A probe's metric; NaN where it is null, or the run diverged or collapsed"
)
YES_OR_NO = ("diverged", "collapsed")  # bool in memory, int8 in a file
