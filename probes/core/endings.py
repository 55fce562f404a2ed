"""How a run ended, and which endings keep it out of means."""

import numpy as np

from tmpb_probe.arrays import all_equal
from tmpb_probe.loading.recordings import Recording
from tmpb_probe.probes.core.networks import Model

FAILURES = ("diverged", "collapsed")

NOTES = {
    "diverged": "This run diverged; the numbers cover its steps until then.",
    "collapsed": (
        "This run collapsed: it gives every state the same value, "
        "though the true values differ."
    ),
    "cut short": "This run was cut short; the numbers cover its steps until then.",
}


def ending_of(run: Recording) -> str:
    """The run's status. Format 1 stored a collapsed run as finished."""
    unchecked = run.header.format_version == 1 and run.status == "finished"
    if unchecked and _has_collapsed(run):
        return "collapsed"
    return run.status


def _has_collapsed(run: Recording) -> bool:
    if not (run.architecture and "weights" in run and "true_value" in run):
        return False
    truth = run["true_value"]
    states = np.flatnonzero(np.isfinite(truth))
    weights = run.weights_at(-1)
    estimates = Model(run).values(weights[None], states)
    if not all_equal(estimates) or all_equal(truth[states]):
        return False
    return bool((weights != run.weights_at(0)).any())  # a table still at 0 has not
