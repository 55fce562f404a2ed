"""The result of a sweep, in memory and as a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tmpb_probe.arrays import Array
from tmpb_probe.errors import import_extra
from tmpb_probe.recording.container import (
    Attributes,
    CheckedFile,
    creating,
    name_dimensions,
    reading,
    set_text,
    write_attributes,
)
from tmpb_probe.recording.reader import PathLike

# The dimensions that follow the axes. "place" is `door`, or `state` in a task without doors.
_FIELDS = {
    "value": (("seed", "place"), "Final estimate; NaN if the run diverged"),
    "true_value": (("place",), "True value; NaN where it is unknown"),
    "diverged": (("seed",), "1 if the run diverged"),
    "rms_error": (("seed",), "RMS error over all states after the last episode"),
    "first_rms_error": (("seed",), "RMS error over all states before training"),
    "mean_rms_error": (
        ("seed",),
        "RMS error over all states, averaged over the ends of all episodes",
    ),
    "checkpoint_value": (
        ("seed", "checkpoint", "place"),
        "Estimate at each checkpoint; NaN once diverged",
    ),
    "checkpoint_episode": (("checkpoint",), "Episodes completed at each checkpoint"),
}
_METRIC = (("seed",), "A probe's metric; NaN where it is null or the run diverged")


@dataclass(frozen=True, repr=False)
class Sweep:
    """`grid["value"]` has the dimensions `grid.dims("value")`: the axes, then seed and door."""

    header: dict[str, Any]
    arrays: dict[str, Array]
    path: Path | None = None

    @property
    def axes(self) -> dict[str, list[Any]]:
        return dict(self.header["details"]["axes"])

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.header["settings"])

    @property
    def doors(self) -> list[str]:
        return list(self.header["details"]["doors"])

    @property
    def metrics(self) -> list[str]:
        """The names of the arrays that probes added."""
        return list(self.header["details"]["metrics"])

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __repr__(self) -> str:
        sizes = " × ".join(
            f"{name} ({size})"
            for name, size in zip(
                self.dims("diverged"), self["diverged"].shape, strict=True
            )
        )
        return f"<Sweep {self.path or 'in memory'}: {sizes}; {', '.join(self.arrays)}>"

    def dims(self, name: str) -> tuple[str, ...]:
        place = "door" if self.doors else "state"
        return (
            *self.axes,
            *(
                place if dim == "place" else dim
                for dim in _FIELDS.get(name, _METRIC)[0]
            ),
        )

    def coordinates(self) -> dict[str, Array]:
        """A clip of `none` is infinity."""
        labels = {
            name: [np.inf if value is None else value for value in values]
            for name, values in self.axes.items()
        }
        coordinates = {name: np.array(values) for name, values in labels.items()}
        coordinates["seed"] = self.header["seed"] + np.arange(
            self["diverged"].shape[-1]
        )
        coordinates[self.dims("value")[-1]] = (
            np.array(self.doors) if self.doors else np.arange(self["value"].shape[-1])
        )
        if "checkpoint_episode" in self.arrays:
            coordinates["checkpoint"] = 1 + np.arange(
                self["checkpoint_episode"].shape[-1]
            )
        return coordinates

    def to_xarray(self) -> Any:
        variables = {
            name: (self.dims(name), array) for name, array in self.arrays.items()
        }
        return import_extra("xarray", "xarray").Dataset(variables, self.coordinates())

    def to_dataframe(self) -> Any:
        """One row for each run and door, without the checkpoints."""
        dataset = self.to_xarray().drop_dims("checkpoint", errors="ignore")
        return dataset.to_dataframe(self.dims("value")).reset_index()

    def save(self, path: Path, force: bool) -> None:
        coordinates = self.coordinates()
        with creating(path, force) as file:
            for name, array in (coordinates | self.arrays).items():
                if (
                    array.dtype.kind == "U"
                ):  # for other readers; ours takes the names from the checksummed header
                    dataset = file.create_dataset(
                        name, data=array.astype(object), dtype=h5py.string_dtype()
                    )
                else:
                    data = array.astype("i1") if array.dtype == bool else array
                    dataset = file.create_dataset(
                        name,
                        data=data,
                        compression="gzip",
                        compression_opts=1,
                        fletcher32=True,
                    )
                set_text(
                    dataset,
                    "description",
                    f"Axis: {name}"
                    if name in coordinates
                    else _FIELDS.get(name, _METRIC)[1],
                )
            name_dimensions(
                file,
                {name: (name,) for name in coordinates}
                | {name: self.dims(name) for name in self.arrays},
            )
            write_attributes(file, Attributes(**self.header))


def load_sweep(path: PathLike) -> Sweep:
    file = CheckedFile(Path(path), "sweep")
    with reading(file.path):
        arrays = {
            name: file.datasets[name].read(())
            for name in file.attributes.details["arrays"]
        }
        sweep = Sweep(
            vars(file.attributes),
            arrays | {"diverged": arrays["diverged"].astype(bool)},
            file.path,
        )
        lengths = {name: len(values) for name, values in sweep.coordinates().items()}
        for name, array in arrays.items():
            if array.shape != tuple(lengths[dim] for dim in sweep.dims(name)):
                raise ValueError(f"the shape of `{name}` does not fit the axes")
    return sweep
