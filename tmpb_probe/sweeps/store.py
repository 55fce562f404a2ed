"""The result of a sweep, in memory and as a file."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import import_extra
from tmpb_probe.progress import note
from tmpb_probe.recording.attributes import Attributes, set_text, write_attributes
from tmpb_probe.recording.checked_file import CheckedFile, reading
from tmpb_probe.recording.container import creating, name_dimensions
from tmpb_probe.recording.reader import PathLike
from tmpb_probe.sweeps import format_1
from tmpb_probe.sweeps.schema import FIELDS, METRIC, PLACE, YES_OR_NO
from tmpb_probe.tasks.facts import Contrast

_STEPS_AXES = ("scale_at", "true_targets")  # names, even where `none` is the only one


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """Many seeds over a grid of settings.

    `grid["value"]` has the dimensions `grid.dims("value")`: the axes, seed and door.
    """

    arrays: dict[str, Array]
    axes: dict[str, list[Any]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # common to all cells
    doors: list[str] = field(default_factory=list)
    contrast: Contrast | None = None  # in the first cell
    seed: int = 0  # the first
    probes: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)  # the arrays that probes added
    yes_or_no: list[str] = field(default_factory=list)  # the metrics that are 1 or 0
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    path: Path | None = None

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @property
    def left_out(self) -> Array:
        """Whether each run diverged or collapsed."""
        return np.asarray(self["diverged"] | self["collapsed"])

    def sound(self, name: str) -> Array:
        """An array with NaN for the runs that are left out, as a mean should see it."""
        later_dims = self[name].ndim - self.left_out.ndim
        left_out = self.left_out.reshape(self.left_out.shape + (1,) * later_dims)
        return np.where(left_out, np.nan, self[name])

    @property
    def numeric_axes(self) -> list[str]:
        """The axes whose values are numbers; among those, None is infinity."""
        return [
            name
            for name, values in self.axes.items()
            if name not in _STEPS_AXES and not isinstance(values[0], str)
        ]

    def dims(self, name: str) -> tuple[str, ...]:
        """The names of an array's dimensions."""
        place = "door" if self.doors else "state"
        own = FIELDS.get(name, METRIC).dims
        return (*self.axes, *(place if dim == PLACE else dim for dim in own))

    def coordinates(self) -> dict[str, Array]:
        """The labels along each dimension."""
        coordinates = {}
        for name, values in self.axes.items():
            none = np.inf if name in self.numeric_axes else "none"
            coordinates[name] = np.array([none if v is None else v for v in values])
        coordinates["seed"] = self.seed + np.arange(self["diverged"].shape[-1])
        if self.doors:
            coordinates["door"] = np.array(self.doors)
        else:
            coordinates["state"] = np.arange(self["value"].shape[-1])
        if "checkpoint_episode" in self.arrays:
            count = self["checkpoint_episode"].shape[-1]
            coordinates["checkpoint"] = np.arange(1, count + 1)
        return coordinates

    def to_xarray(self) -> Any:
        """A labelled `xarray.Dataset`."""
        xarray = import_extra("xarray", "xarray")
        variables = {name: (self.dims(name), self[name]) for name in self.arrays}
        return xarray.Dataset(variables, self.coordinates())

    def to_dataframe(self) -> Any:
        """One row for each run and door, without the checkpoints."""
        dataset = self.to_xarray().drop_dims("checkpoint", errors="ignore")
        return dataset.to_dataframe(self.dims("value")).reset_index()

    def shape_text(self, name: str) -> str:
        """Such as `lambda (21) × seed (200)`."""
        sizes = zip(self.dims(name), self[name].shape, strict=True)
        return " × ".join(f"{dim} ({size:,})" for dim, size in sizes)

    def runs_text(self) -> str:
        """How many runs there are, and how many of them failed."""
        diverged = self["diverged"]
        text = f"{diverged.size:,} runs, of which {diverged.sum():,} diverged"
        if self["collapsed"].any():
            text += f" and {self['collapsed'].sum():,} collapsed"
        return text

    def __repr__(self) -> str:
        where = self.path or "in memory"
        shape = self.shape_text("diverged")
        return f"<Sweep {where}: {shape}; {', '.join(self.arrays)}>"

    def _repr_html_(self) -> str:
        rows = [("array", "dimensions", "")]
        for name in self.arrays:
            description = FIELDS.get(name, METRIC).description
            rows.append((name, self.shape_text(name), description))
        table = "".join(
            "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>"
            for row in rows
        )
        heading = f"Sweep {self.path or 'in memory'}: {self.runs_text()}"
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(heading)}</b>'
            f"<p>{escape(settings)}</p><table>{table}</table></div>"
        )

    def save(self, path: Path, force: bool, job: str = "") -> None:
        """Write an HDF5 file, which xarray can open too."""
        coordinates = self.coordinates()
        with creating(path, force) as file:
            dims: dict[str, tuple[str, ...]] = {}
            for name, labels in coordinates.items():
                _write_array(file, name, labels, f"Axis: {name}")
                dims[name] = (name,)
            for name, array in self.arrays.items():
                _write_array(file, name, array, FIELDS.get(name, METRIC).description)
                dims[name] = self.dims(name)
            name_dimensions(file, dims)
            write_attributes(file, self._attributes(job))

    def _attributes(self, job: str) -> Attributes:
        details = _Details(
            axes=self.axes,
            doors=self.doors,
            arrays=list(self.arrays),
            metrics=self.metrics,
            probes=self.probes,
            yes_or_no=self.yes_or_no,
            contrast=self.contrast,
            job=job,
        )
        return Attributes(
            kind="sweep",
            status="finished",
            seed=self.seed,
            command=self.command,
            settings=self.settings,
            details=msgspec.to_builtins(details),
            versions=self.versions,
        )


@dataclass(frozen=True)
class _Details:
    """The attribute `details` of a sweep's file."""

    axes: dict[str, list[Any]]
    doors: list[str]
    arrays: list[str]
    metrics: list[str]
    probes: list[str]
    yes_or_no: list[str] = field(default_factory=list)
    contrast: Contrast | None = None
    job: str = ""  # equal for requests that give this very file


def _write_array(file: h5py.File, name: str, array: Array, description: str) -> None:
    if array.dtype.kind == "U":
        # For other readers; ours takes the names from the checksummed header.
        dataset = file.create_dataset(
            name, data=array.astype(object), dtype=h5py.string_dtype()
        )
    else:
        if array.dtype == bool:
            array = array.astype("i1")
        dataset = file.create_dataset(
            name, data=array, compression="gzip", compression_opts=1, fletcher32=True
        )
    set_text(dataset, "description", description)


def load_sweep(path: PathLike) -> Sweep:
    """Read a sweep's file, and check it."""
    file = CheckedFile(Path(path), "sweep")
    attributes = file.attributes
    with reading(file.path):
        details = msgspec.convert(attributes.details, _Details)
        arrays = {name: file.datasets[name].read(()) for name in details.arrays}
        contrast = details.contrast
        if attributes.format_version == 1:
            contrast = format_1.contrast(attributes.settings, details.axes)
            _upgrade_arrays(arrays, file, details)
        for name in YES_OR_NO:
            arrays[name] = arrays[name].astype(bool)
        sweep = Sweep(
            arrays=arrays,
            axes=details.axes,
            settings=attributes.settings,
            doors=details.doors,
            contrast=contrast,
            seed=attributes.seed or 0,
            probes=details.probes,
            metrics=details.metrics,
            yes_or_no=details.yes_or_no,
            command=attributes.command,
            versions=attributes.versions,
            path=file.path,
        )
        _check_shapes(sweep)
    return sweep


def _upgrade_arrays(
    arrays: dict[str, Array], file: CheckedFile, details: _Details
) -> None:
    settings = file.attributes.settings
    has_doors = bool(details.doors)
    arrays["collapsed"] = format_1.collapsed(arrays, settings, details.axes, has_doors)
    if format_1.null_wrong_sizes(arrays, settings, details.axes):
        command = file.attributes.command or "the call of tp.sweep that made it"
        note(
            f"{file.path} has format 1, whose sizes, shares and credits did not follow "
            "momentum, so in cells with momentum or Adam they are null. "
            f"To measure them, run again: {command}"
        )


def _check_shapes(sweep: Sweep) -> None:
    lengths = {name: len(labels) for name, labels in sweep.coordinates().items()}
    for name, array in sweep.arrays.items():
        if array.shape != tuple(lengths[dim] for dim in sweep.dims(name)):
            raise ValueError(f"the shape of `{name}` does not fit the axes")
