"""Unbroken runs of chosen points on a grid."""

from collections.abc import Sequence

import numpy as np

from tmpb_probe.arrays import Array


def stretches(chosen: Array | Sequence[bool]) -> list[tuple[int, int]]:
    """The first and the last position of each unbroken run of True."""
    padded = np.concatenate([[0], np.asarray(chosen, int), [0]])
    borders = np.flatnonzero(np.diff(padded)).reshape(-1, 2)
    return [(int(start), int(stop) - 1) for start, stop in borders]


def stretches_text(points: Array, chosen: Array) -> str:
    """The chosen ones of sorted points, with neighbours joined: "0.2–0.4, 0.8"."""
    parts = []
    for first, last in stretches(chosen):
        if first == last:
            parts.append(f"{points[first]:g}")
        else:
            parts.append(f"{points[first]:g}–{points[last]:g}")
    return ", ".join(parts)


def lambdas_text(lambdas: Array, chosen: Array) -> str:
    """Such as `λ = 0.2–0.4`, or else `no λ`."""
    if not chosen.any():
        return "no λ"
    return f"λ = {stretches_text(lambdas, chosen)}"
