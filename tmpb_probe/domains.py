"""The values that an argument allows, and the error for the rest."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tmpb_probe.errors import BadInput

MAX_REWARD = 1e12
MAX_SEED = 2**63 - 1


class Domain(NamedTuple):
    """The values a setting allows. `convert` takes text or a Python value and raises ValueError on the rest."""

    allowed: str
    convert: Callable[[Any], Any]
    numeric: bool = False

    def check(self, name: str, value: Any) -> Any:
        try:
            return self.convert(value)
        except (ValueError, TypeError, OverflowError):
            raise BadInput(f"{name} must be {self.allowed}, not {value!r}") from None


def number(allowed: str, accepts: Callable[[float], bool]) -> Domain:
    def convert(value: Any) -> float:
        if (
            isinstance(value, bool)
            or not math.isfinite(float(value))
            or not accepts(float(value))
        ):
            raise ValueError
        return float(value) + 0.0  # never −0

    return Domain(allowed, convert, numeric=True)


def whole(least: int, most: int) -> Domain:
    def convert(value: Any) -> int:
        value = (
            float(value) if isinstance(value, str) and not value.isdigit() else value
        )
        if (
            isinstance(value, bool)
            or float(value) % 1
            or not least <= int(value) <= most
        ):
            raise ValueError
        return int(value)

    return Domain(f"a whole number from {least:,} to {most:,}", convert, numeric=True)


def choice(*names: str) -> Domain:
    return Domain(
        "one of " + ", ".join(names),
        lambda value: names[names.index(str(value).strip().lower())],
    )


UNIT = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = number(
    "a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1
)
POSITIVE = number("a finite number above 0", lambda value: value > 0)
REWARD = number(
    f"a number within ±{MAX_REWARD:g}", lambda value: abs(value) <= MAX_REWARD
)
