"""The tasks that the paper's questions can be asked of."""

from typing import Any

from tmpb_probe.errors import BadInput
from tmpb_probe.settings import Settings
from tmpb_probe.tasks.doors import RewardTable

LAMBDAS = "0:1:0.02"  # fine, since a control often moves the zone by little


def table_of(settings: Settings, fewest_doors: int) -> RewardTable:
    """The settings' task, which must have one door or more, or two or more."""
    task = settings.task
    if not isinstance(task, RewardTable) or len(task.doors) < fewest_doors:
        wanted = "one or more" if fewest_doors == 1 else "two or more"
        raise BadInput(
            f"this is about doors, and needs {wanted}; {task.name} has "
            f"{len(task.doors)}"
        )
    return task


def task_keywords(settings: Settings) -> dict[str, Any]:
    """What gives a sweep the same task, without reading its file again."""
    return {"task": settings.task, **settings.task.parameters}
