"""Naming a job's file after what sets it apart."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_WORD_BYTES = 32
_WORDS_BYTES = 120  # a name may have 255, and temporary files and figures add to it


def readable_name(words: Iterable[str], options: Mapping[str, Any], job: str) -> str:
    """Such as `two-door_lr=0.02_3fa91c07be`. A path stands by its last part."""
    parts = [_safe(Path(word).name.removesuffix(".csv")) for word in words]
    for name, value in options.items():
        shown = f"{value:.6g}" if isinstance(value, float) else str(value)
        parts.append(f"{_safe(name)}={_safe(shown)}")
    return f"{_shortened('_'.join(parts), _WORDS_BYTES)}_{job[:10]}"


def _shortened(name: str, most_bytes: int) -> str:
    """File systems limit a name's bytes, not its characters."""
    return os.fsencode(name)[:most_bytes].decode(errors="ignore")


def _safe(word: str) -> str:
    return _shortened(re.sub(r"([^\w.+-]|_)+", "-", word), _WORD_BYTES).strip(".")
