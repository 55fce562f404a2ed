"""A setting of a sweep: a value, a list `a,b`, or a range `start:stop:step`."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, DecimalException
from itertools import islice
from typing import Any

from tmpb_probe.errors import BadInput
from tmpb_probe.settings import checked, declared, option_name

MAX_CELLS = 100_000


def axis_values(name: str, given: Any) -> list[Any] | None:
    """The checked values along an axis, or None if `given` is a single value."""
    if not _is_axis(name, given):
        return None
    items = _listed(name, given) if isinstance(given, str) else given
    values = [checked(name, item) for item in islice(items, MAX_CELLS + 1)]

    option = option_name(name)
    if not values:
        raise BadInput(f"{option} needs one value or more, and has none")
    if len(values) > MAX_CELLS:
        raise BadInput(f"{option} has more values than the limit of {MAX_CELLS:,}")
    if any(callable(value) for value in values):
        raise BadInput(
            "your own model cannot be part of an axis; run one sweep for each model"
        )
    if len(set(values)) < len(values):
        raise BadInput(f"{option} has a value twice in {given!r}")
    return values


def _is_axis(name: str, given: Any) -> bool:
    if isinstance(given, str):
        return "," in given or _is_range(name, given)
    if callable(given):  # a torch Sequential can be iterated
        return False
    return isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0


def _is_range(name: str, text: str) -> bool:
    """In a setting that is no number, such as `peak:3`, a colon is part of a value."""
    return declared(name).domain.numeric and ":" in text


def _listed(name: str, text: str) -> Iterator[Any]:
    for part in text.split(","):
        if _is_range(name, part):
            yield from _range(name, part)
        else:
            yield part


def _range(name: str, text: str) -> list[float]:
    """It includes its stop. Decimals make steps of 0.05 land on 0.15 and 1 exactly."""
    what = f"the range {text!r} of {option_name(name)}"
    try:
        start, stop, step = map(Decimal, text.split(":"))
        if not all(number.is_finite() for number in (start, stop, step)):
            raise ValueError
        steps = (stop - start) / (step or 1)
    except (ValueError, DecimalException):
        raise BadInput(
            f"{what} must be three numbers, start:stop:step, such as 0:1:0.05"
        ) from None
    if step == 0:
        raise BadInput(f"{what} has a step of zero")
    if steps < 0:
        raise BadInput(f"{what} is empty: its step leads away from its stop")
    if steps >= MAX_CELLS:
        size = f"{int(steps) + 1:,}" if steps < 10**15 else f"{steps:.3g}"
        raise BadInput(f"{what} has {size} values; the limit is {MAX_CELLS:,}")
    return [float(start + k * step) for k in range(int(steps) + 1)]
