"""The values that an argument allows, and the error for the rest."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tmpb_probe.errors import BadInput

MAX_REWARD = 1e12
MAX_SEED = 2**63 - 1


class Domain(NamedTuple):
    """`convert` takes text or a Python value, and raises on what is not allowed."""

    allowed: str
    convert: Callable[[Any], Any]
    numeric: bool = False

    def check(self, name: str, value: Any) -> Any:
        """The converted value of the argument with that name."""
        try:
            return self.convert(value)
        except BadInput:
            raise
        except (ValueError, TypeError, OverflowError):
            raise BadInput(f"{name} must be {self.allowed}, not {value!r}") from None


def number(allowed: str, accepts: Callable[[float], bool]) -> Domain:
    """The finite numbers that `accepts` holds for."""

    def convert(value: Any) -> float:
        amount = float(value)
        if isinstance(value, bool) or not math.isfinite(amount) or not accepts(amount):
            raise ValueError
        return amount + 0.0  # never −0

    return Domain(allowed, convert, numeric=True)


def whole(least: int, most: int) -> Domain:
    """Whole numbers, which may be written as 1e4 or 3.0."""

    def convert(value: Any) -> int:
        if isinstance(value, str) and not value.isdigit():
            value = float(value)
        if isinstance(value, bool) or float(value) % 1:
            raise ValueError
        if not least <= int(value) <= most:
            raise ValueError
        return int(value)

    return Domain(f"a whole number from {least:,} to {most:,}", convert, numeric=True)


def choice(*names: str) -> Domain:
    """One of these names, in any case."""

    def convert(value: Any) -> str:
        name = str(value).strip().lower()
        if name not in names:
            raise ValueError
        return name

    return Domain("one of " + ", ".join(names), convert)


def or_none(domain: Domain, none: Any = None) -> Domain:
    """That domain, or `none`, which stands for the given value."""

    def convert(value: Any) -> Any:
        if str(value).strip().lower() == "none":
            return none
        return domain.convert(value)

    return Domain(f"{domain.allowed}, or none", convert, domain.numeric)


UNIT = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = number(
    "a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1
)
POSITIVE = number("a finite number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a finite number of 0 or more", lambda value: value >= 0)
REWARD = number(
    f"a number within ±{MAX_REWARD:g}", lambda value: abs(value) <= MAX_REWARD
)
