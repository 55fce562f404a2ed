"""Finding the task that a user's argument stands for."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tmpb_probe.errors import BadInput, import_extra
from tmpb_probe.progress import note
from tmpb_probe.tasks.base import Task
from tmpb_probe.tasks.doors import RewardTable
from tmpb_probe.tasks.random_walk import RandomWalk
from tmpb_probe.tasks.table_file import read_table
from tmpb_probe.tasks.two_door import two_door


def resolve(task: Any, policy: Any = None) -> Task:
    """The task that a name, a path, a dict of reward lists or a Gymnasium environment stands for."""
    if hasattr(task, "observation_space") or (
        isinstance(task, str) and task.startswith("gym:")
    ):
        import_extra("gymnasium", "gym")
        from tmpb_probe.tasks.gym import GymTask

        return GymTask(task, policy)
    if policy is not None:
        raise BadInput("policy has no effect here: it applies only to Gymnasium tasks")
    if isinstance(task, Task):
        return task
    if hasattr(task, "columns"):  # a DataFrame, whose shorter doors end in NaN
        task = {
            door: list(column.loc[: column.last_valid_index()])
            for door, column in task.items()
        }
    if isinstance(task, Mapping):
        return RewardTable("table", task)
    if not isinstance(task, str | os.PathLike):
        raise BadInput(
            f"task must be one name, path, dict of reward lists or environment, not {task!r}"
        )
    if task == "two-door":
        return two_door()
    if task == "random-walk":
        return RandomWalk()
    if not Path(task).is_file():
        raise BadInput(
            f"--task must be two-door, random-walk, gym:ID or a reward table; there is no file '{task}'"
        )
    table = read_table(Path(task))
    doors = ", ".join(
        f"{door!r} ({len(rewards)} steps)" for door, rewards in list(table.items())[:10]
    )
    note(f"{task} has the doors {doors}{', …' * (len(table) > 10)}.")
    return RewardTable(os.fspath(task), table, from_command=True)
