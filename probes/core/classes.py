"""The classes of steps, which follow from where the peaks are."""

from typing import Any

import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.loading.recordings import Recording

# A step has one code. Matched steps are steady ones too, so a class is a set of codes.
PEAK, END, QUIET, UNMATCHED, MATCHED = CODES = range(5)
CLASSES = {
    "peak": [PEAK],
    "end": [END],
    "quiet": [QUIET],
    "steady": [UNMATCHED, MATCHED],
    "matched": [MATCHED],
}
REST = [END, QUIET, UNMATCHED, MATCHED]  # all but the peaks
NAME_OF_CODE = np.array(list(CLASSES))


def codes_of(name: str) -> list[int]:
    """The codes of a class, or of "rest"."""
    return REST if name == "rest" else CLASSES[name]


def class_sum(by_code: Array, name: str) -> Any:
    """For a class or the "rest": add up its codes, which lie along the first axis."""
    first, *others = codes_of(name)
    return sum((by_code[code] for code in others), by_code[first])


def by_class(by_code: Array) -> dict[str, Any]:
    """`class_sum` for each class."""
    return {name: class_sum(by_code, name) for name in CLASSES}


def in_class_order(by_code: Array) -> Array:
    """As `by_class`, with the classes along the first axis."""
    return np.array(list(by_class(by_code).values()))


def classify(run: Recording, is_peak: Array, episode: Array) -> Array:
    """Each transition's code, given whether it is a peak and its episode."""
    peaks = np.flatnonzero(is_peak)
    has_peak = np.zeros(run.episodes, bool)
    has_peak[episode[peaks]] = True

    last_steps = _last_steps(run)
    if len(last_steps) and has_peak[episode[last_steps]].all():
        # Every finished episode has a peak, so the others have only not reached theirs.
        has_peak[:] = True

    codes = np.where(has_peak, QUIET, UNMATCHED).astype(np.int8).take(episode)
    codes[last_steps[codes[last_steps] == QUIET]] = END
    codes[peaks] = PEAK

    t = run["t"]
    is_peak_time = np.zeros(t.max() + 1, bool)
    is_peak_time[t[peaks]] = True
    codes[is_peak_time.take(t) & (codes == UNMATCHED)] = MATCHED
    return np.asarray(codes)


def _last_steps(run: Recording) -> Array:
    """The last step of each finished episode."""
    if "env" in run:
        return np.flatnonzero(run["terminated"] | run["truncated"])
    # Episodes follow one another, so only the last can be unfinished.
    last_steps = run.episode_starts[1:] - 1
    final = slice(-1, None)
    if run.read("terminated", final)[0] or run.read("truncated", final)[0]:
        return last_steps
    return last_steps[:-1]
