"""Finding the task that a user's argument stands for."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tmpb_probe.errors import BadInput, import_extra
from tmpb_probe.progress import note
from tmpb_probe.tasks import two_door_parameters
from tmpb_probe.tasks.base import Task
from tmpb_probe.tasks.doors import RewardTable
from tmpb_probe.tasks.random_walk import RandomWalk
from tmpb_probe.tasks.table_file import read_table
from tmpb_probe.tasks.table_frame import doors_of_dict, read_frame
from tmpb_probe.tasks.table_layouts import Reading
from tmpb_probe.tasks.two_door import two_door

_BUILT_IN: dict[str, Callable[[], Task]] = {
    two_door_parameters.NAME: two_door,
    RandomWalk.name: RandomWalk,
}
_GYM_PREFIX = "gym:"
_NAMES_SHOWN = 10


def resolve(task: Any, policy: Any = None) -> Task:
    """The task for a name, a path, a dict, a DataFrame, an environment or its maker."""
    is_gym_name = isinstance(task, str) and task.startswith(_GYM_PREFIX)
    if is_gym_name or callable(task) or hasattr(type(task), "step"):
        import_extra("gymnasium", "gym")
        from tmpb_probe.tasks.gym import GymTask

        return GymTask(task, policy)
    if policy is not None:
        raise BadInput("policy has no effect here: it applies only to Gymnasium tasks")

    if isinstance(task, Task):
        return task
    if isinstance(task, str) and task in _BUILT_IN:
        return _BUILT_IN[task]()
    if isinstance(task, str | os.PathLike):
        return _from_file(os.fspath(task))
    if isinstance(task, Mapping):
        return RewardTable("table", doors_of_dict(task))
    if hasattr(task, "columns") and hasattr(task, "to_csv"):
        reading = read_frame(task)
        if reading.left_out:
            _announce("The DataFrame", reading)
        return RewardTable("table", reading.doors)
    raise BadInput(
        "task must be one name, path, dict of reward lists, pandas DataFrame, "
        f"environment or function that makes one, not {task!r}"
    )


def _from_file(name: str) -> RewardTable:
    if not Path(name).is_file():
        raise BadInput(
            f"--task must be {', '.join(_BUILT_IN)}, gym:ID or a reward table; there "
            f"is no file '{name}'"
        )
    if name in _BUILT_IN or name.startswith(_GYM_PREFIX):
        name = f"./{name}"  # so that the command that we print means this file
    reading = read_table(Path(name))
    table = RewardTable(name, reading.doors, from_command=True)
    _announce(name, reading)
    return table


def _announce(source: str, reading: Reading) -> None:
    doors = []
    for door, rewards in reading.doors.items():
        steps = "1 step" if len(rewards) == 1 else f"{len(rewards)} steps"
        doors.append(f"{door!r} ({steps})")
    text = f"{source} has the doors {_some(doors)}."
    if reading.left_out:
        text += f" Not doors: {_some([repr(name) for name in reading.left_out])}."
    note(text)


def _some(names: list[str]) -> str:
    if len(names) > _NAMES_SHOWN:
        names = [*names[:_NAMES_SHOWN], "…"]
    return ", ".join(names)
