"""Tasks yield episodes without knowing the learner, and true values if they can."""

from typing import Any


def resolve(task: Any, policy: Any = None) -> Any:
    """Moved to `tasks.lookup`."""
    from tmpb_probe.tasks import lookup

    return lookup.resolve(task, policy)
