"""A checked request for a sweep: its axes, its cells and what to keep of each run."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from tmpb_probe.digests import code_digest, digest, is_built_in
from tmpb_probe.domains import whole
from tmpb_probe.errors import BadInput
from tmpb_probe.file_names import readable_name
from tmpb_probe.identity import has_user_code, identity
from tmpb_probe.settings import (
    DECLARED,
    TASK_KEYWORDS,
    Settings,
    checked,
    command_line,
    common_settings,
    not_at_default,
    option_name,
    public_name,
    refuse_idle,
    seed_range,
    task_of,
)
from tmpb_probe.sweeps import controls
from tmpb_probe.sweeps.axes import MAX_CELLS, axis_values
from tmpb_probe.sweeps.controls import Control
from tmpb_probe.sweeps.planning import plan
from tmpb_probe.sweeps.probing import ProbeFunction, named_probes
from tmpb_probe.sweeps.shard import Shard

DEFAULT_SEEDS = 200
MAX_RUNS = 10_000_000
MAX_VALUES = 200_000_000


class Grid:
    """Raises `Undefined` if the control does not apply, or leads past a limit."""

    def __init__(
        self,
        given: Mapping[str, Any],
        seeds: Any,
        seed: Any = 0,
        probes: Sequence[ProbeFunction] = (),
        control: str | Control | None = None,
        checkpoints: Any = 0,
    ) -> None:
        self._given = {
            name: value for name, value in given.items() if name not in TASK_KEYWORDS
        }
        self.axes = _axes(self._given)
        self.shape = tuple(len(values) for values in self.axes.values())
        self.seeds = seed_range(seed, seeds, 10**15)
        self.probes = named_probes(probes)
        self.checkpoints: int = whole(0, 10_000).check("--checkpoints", checkpoints)
        if control is not None and not isinstance(control, Control):
            control = controls.control(str(control))
        self.control = control
        self.task = task_of(given)

        self._refuse_large()
        self.cells = self._cells()
        shortest = min(cell.episodes for cell in self.cells)
        if self.checkpoints > shortest:
            raise BadInput(
                f"--checkpoints must be at most the number of episodes, {shortest:,}"
            )
        self.shards = self._plan()

    def _refuse_large(self) -> None:
        cells = math.prod(self.shape)
        runs = cells * len(self.seeds)
        if cells > MAX_CELLS or runs > MAX_RUNS:
            raise BadInput(
                f"the grid has {cells:,} cells and {runs:,} runs; "
                f"the limits are {MAX_CELLS:,} cells and {MAX_RUNS:,} runs"
            )
        values = runs * (1 + self.checkpoints) * len(self.task.watched_states())
        if values > MAX_VALUES:
            raise BadInput(
                f"the sweep would hold {values:,} values; the limit is {MAX_VALUES:,}"
            )

    def _cells(self) -> list[Settings]:
        fixed = {
            name: checked(name, value)
            for name, value in self._given.items()
            if name not in self.axes
        }
        fixed["task"] = self.task
        cells = [
            Settings.of(fixed | dict(zip(self.axes, point, strict=True)), strict=False)
            for point in product(*self.axes.values())
        ]
        if self.control is None:
            refuse_idle(self._given, cells)
            return cells

        for name in self.axes:
            if name in self.control.changes:
                raise BadInput(
                    f"the control {self.control.name} sets {option_name(name)}, "
                    "so that cannot be an axis"
                )
        changed = [self.control.apply(cell) for cell in cells]
        refuse_idle(self._given, cells + changed)
        return changed

    def _plan(self) -> list[Shard]:
        try:
            return plan(self.cells, self.seeds, self.probes, self.checkpoints)
        except BadInput as cause:
            if self.control and self.control.changes:
                raise self.control.refusal(cause) from None
            raise

    @property
    def has_user_code(self) -> bool:
        """Whether a user's model, environment or probe takes part."""
        return has_user_code(self.cells[0]) or not self._has_only_our_probes()

    def _has_only_our_probes(self) -> bool:
        return all(is_built_in(probe) for probe in self.probes.values())

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that have one value wherever they apply."""
        settings = {"task": self.task.name, **common_settings(self.cells)}
        if self.control:
            settings["control"] = self.control.name
        return settings

    @cached_property
    def job(self) -> str:
        """Equal only for sweeps that give the same file."""
        tasks = dict.fromkeys(cell.task for cell in self.cells)
        return digest(
            [
                identity(self.cells[0]),
                self.settings,
                self.axes,
                [digest(task.contents()) for task in tasks],
                [self.seeds.start, self.seeds.stop],
                {name: code_digest(probe) for name, probe in self.probes.items()},
                self.checkpoints,
            ]
        )

    def includes(self, other: "Grid") -> bool:
        """Whether running this grid gives all that running the other would."""
        return (
            self.seeds == other.seeds
            and len(self.cells) == len(other.cells)
            and other.checkpoints in (0, self.checkpoints)
            and not other.probes  # they can tell runs apart that train alike
            and all(map(_train_alike, self.cells, other.cells))
        )

    def default_name(self) -> str:
        """A file's name, from the axes and the settings that are not defaults."""
        axes = [public_name(name) for name in self.axes]
        options = not_at_default(self.settings, self.task.defaults)
        for name in ("task", *axes):
            options.pop(name, None)
        if self.seeds.start:
            options["seed"] = self.seeds.start
        if len(self.seeds) != DEFAULT_SEEDS:
            options["seeds"] = len(self.seeds)
        if self.checkpoints:
            options["checkpoints"] = self.checkpoints
        words = ["sweep", self.task.name, *axes, *self.probes]
        return readable_name(words, options, self.job) + ".h5"

    def command(self) -> str:
        """Empty if the sweep uses code, or something that only Python can give."""
        if self.has_user_code or not self.task.from_command:
            return ""
        options: dict[str, Any] = {"task": self.task.name}
        for name, value in self._given.items():
            if isinstance(value, str):
                options[name] = value
            elif name in self.axes:
                options[name] = ",".join(map(_as_typed, self.axes[name]))
            else:
                options[name] = checked(name, value)
        options["seed"] = self.seeds.start or None
        options["seeds"] = len(self.seeds)
        options["probe"] = list(self.probes)
        options["control"] = self.settings.get("control")
        options["checkpoints"] = self.checkpoints or None
        return command_line("sweep", options)


def _axes(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """In the order of the settings' declarations, however they were given."""
    found = {name: axis_values(name, value) for name, value in given.items()}
    return {name: values for name in DECLARED if (values := found.get(name))}


def _as_typed(value: Any) -> str:
    return "none" if value is None else str(value)


def _train_alike(one: Settings, other: Settings) -> bool:
    """True, for example, of `peak-at-3` and the baseline."""
    ignored = {
        *one.task.parameters,
        *other.task.parameters,
    }  # they show in the contents
    if one.model == "tabular":
        ignored.add("encoding")
    for name in DECLARED:
        if name not in ignored and getattr(one, name) != getattr(other, name):
            return False
    if one.task is other.task:
        return True
    if one.task.user_code or one.task.contents() != other.task.contents():
        return False
    if one.scale != 1 and one.scale_at is None:
        return bool((one.task.peak_states() == other.task.peak_states()).all())
    return True
