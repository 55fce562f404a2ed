"""A checked request for a sweep: its axes, its cells and what to keep of each run."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from tmpb_probe.digests import code_digest, digest, is_built_in
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.identity import has_user_code, identity, readable_name
from tmpb_probe.recording.container import processor
from tmpb_probe.settings import (
    DECLARED,
    Settings,
    checked,
    command_line,
    option_name,
    refuse_idle,
    seed_range,
)
from tmpb_probe.sweeps import controls
from tmpb_probe.sweeps.axes import MAX_CELLS, axis_values
from tmpb_probe.tasks import resolve

MAX_RUNS = 10_000_000
MAX_VALUES = 200_000_000

ProbeFunction = Callable[..., Any]


class Grid:
    def __init__(
        self,
        given: Mapping[str, Any],
        seeds: Any,
        seed: Any = 0,
        probes: Sequence[ProbeFunction] = (),
        control: str | None = None,
        checkpoints: Any = 0,
    ) -> None:
        self.given = {
            name: value
            for name, value in given.items()
            if name not in ("task", "policy")
        }
        axes = {name: axis_values(name, value) for name, value in self.given.items()}
        self.axes = {name: values for name in DECLARED if (values := axes.get(name))}
        self.seeds, self.control = seed_range(seed, seeds, 10**15), control
        self.checkpoints: int = whole(0, 10_000).check("--checkpoints", checkpoints)
        self.probes = _named(probes)
        self.shape = tuple(map(len, self.axes.values()))
        count = math.prod(self.shape)
        if count > MAX_CELLS or count * len(self.seeds) > MAX_RUNS:
            raise BadInput(
                f"the grid has {count:,} cells and {count * len(self.seeds):,} runs; "
                f"the limits are {MAX_CELLS:,} cells and {MAX_RUNS:,} runs"
            )
        self.task = resolve(given.get("task", "two-door"), given.get("policy"))
        if (
            size := count
            * len(self.seeds)
            * (1 + self.checkpoints)
            * len(self.task.watched_states())
        ) > MAX_VALUES:
            raise BadInput(
                f"the sweep would hold {size:,} values; the limit is {MAX_VALUES:,}"
            )
        self.cells = self._cells()
        if self.checkpoints > (shortest := min(cell.episodes for cell in self.cells)):
            raise BadInput(
                f"--checkpoints must be at most the number of episodes, {shortest:,}"
            )

    def _cells(self) -> list[Settings]:
        fixed = {**self.given, "task": self.task}
        points = product(*self.axes.values())
        cells = [
            Settings.of(fixed | dict(zip(self.axes, point, strict=True)), strict=False)
            for point in points
        ]
        if self.control is None:
            refuse_idle(list(self.given), cells)
            return cells
        changed = list(map(controls.control(self.control), cells))
        for name in self.axes.keys() & controls.changes(self.control):
            raise BadInput(
                f"the control {self.control} sets {option_name(name)}, so that cannot be an axis"
            )
        refuse_idle(list(self.given), cells + changed)
        return changed

    @property
    def _probes_built_in(self) -> bool:
        return all(map(is_built_in, self.probes.values()))

    @property
    def has_user_code(self) -> bool:
        return has_user_code(self.cells[0]) or not self._probes_built_in

    @cached_property
    def job(self) -> str:
        """Equal only for sweeps that give the same arrays."""
        cells = [digest(identity(cell)) for cell in self.cells]
        probes = [(name, code_digest(probe)) for name, probe in self.probes.items()]
        return digest(
            [
                list(self.axes.items()),
                cells,
                self.seeds.start,
                len(self.seeds),
                probes,
                self.checkpoints,
                self.control,
                processor(),
            ]
        )

    def default_name(self) -> str:
        return (
            readable_name(
                [
                    "sweep",
                    self.task.name,
                    *(option_name(name)[2:] for name in list(self.axes)[:3]),
                ],
                self.job,
            )
            + ".h5"
        )

    def common_settings(self) -> dict[str, Any]:
        """The settings that have one value wherever they apply."""
        seen: dict[str, set[Any]] = {}
        for cell in self.cells:
            for name, value in cell.as_dict().items():
                seen.setdefault(name, set()).add(value)
        common = {
            name: values.pop() for name, values in seen.items() if len(values) == 1
        }
        return (
            common
            | {"task": self.task.name}
            | ({"control": self.control} if self.control else {})
        )

    def command(self) -> str:
        """Empty if the sweep uses something that only Python can give."""
        if not (
            self.task.from_command
            and self._probes_built_in
            and isinstance(self.cells[0].model, str)
        ):
            return ""
        options: dict[str, Any] = {"task": self.task.name}
        for name, value in self.given.items():
            listed = (
                value
                if isinstance(value, str)
                else ",".join(str(v).lower() for v in self.axes.get(name, ()))
            )
            options[name] = listed or checked(name, value)
        options |= {
            "seed": self.seeds.start or None,
            "seeds": len(self.seeds),
            "probe": list(self.probes),
        }
        return command_line(
            "sweep",
            options
            | {"control": self.control, "checkpoints": self.checkpoints or None},
        )


def _named(probes: Sequence[ProbeFunction]) -> dict[str, ProbeFunction]:
    if not isinstance(probes, Sequence) or not all(map(callable, probes)):
        raise BadInput(
            "probes must be a list of functions of a recording, such as [probes.share]"
        )
    named: dict[str, ProbeFunction] = {}
    for probe in probes:
        name = getattr(getattr(probe, "func", probe), "__name__", "probe").strip("<>")
        if named.setdefault(name, probe) is not probe:
            raise BadInput(f"two probes are named {name!r}; give each its own name")
    return named
