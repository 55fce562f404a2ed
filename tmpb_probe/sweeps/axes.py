"""A setting of a sweep: one value, a list `a,b`, or a range `start:stop:step` that includes its stop."""

from collections.abc import Iterable
from decimal import Decimal, DecimalException
from itertools import islice
from typing import Any

from tmpb_probe.errors import BadInput
from tmpb_probe.settings import checked, declared, option_name

MAX_CELLS = 100_000


def axis_values(name: str, given: Any) -> list[Any] | None:
    """The checked values along an axis, or None if `given` is a single value."""
    items: Iterable[Any]
    if isinstance(given, str):
        if "," not in given and ":" not in given:
            return None
        items = (
            value
            for part in given.split(",")
            for value in (_range(name, part) if ":" in part else [part])
        )
    elif (
        isinstance(given, Iterable)
        and not hasattr(given, "parameters")
        and getattr(given, "ndim", True)
    ):
        items = given
    else:
        return None
    values = [checked(name, item) for item in islice(items, MAX_CELLS + 1)]
    if not 0 < len(values) <= MAX_CELLS:
        raise BadInput(
            f"{option_name(name)} needs from 1 to {MAX_CELLS:,} values, and has {'more' if values else 'none'}"
        )
    if name == "model" and not all(isinstance(value, str) for value in values):
        raise BadInput(
            "a torch module cannot be part of an axis; run one sweep for each module"
        )
    if len(set(values)) < len(values):
        raise BadInput(f"{option_name(name)} has a value twice in {given!r}")
    return values


def _range(name: str, text: str) -> list[float]:
    what = f"the range {text!r} of {option_name(name)}"
    if not declared(name).domain.numeric:
        raise BadInput(f"{what} is not possible; list the values with commas")
    try:
        # Decimal, so that 0.05 steps land on 0.15 and on 1 exactly.
        start, stop, step = map(Decimal, text.split(":"))
        if not all(number.is_finite() for number in (start, stop, step)):
            raise ValueError
        steps = (stop - start) / step if step else None
    except (ValueError, DecimalException):
        raise BadInput(
            f"{what} must be three numbers, start:stop:step, such as 0:1:0.05"
        ) from None
    if steps is None:
        raise BadInput(f"{what} has a step of zero")
    if steps < 0:
        raise BadInput(f"{what} is empty: its step leads away from its stop")
    if steps >= MAX_CELLS:
        size = f"{int(steps) + 1:,}" if steps < 10**15 else f"{steps:.3g}"
        raise BadInput(f"{what} has {size} values; the limit is {MAX_CELLS:,}")
    return [float(start + k * step) for k in range(int(steps) + 1)]
