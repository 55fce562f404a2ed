"""Which backend trains a setting's model."""

from tmpb_probe.learning.backends import Backend, BuiltIn
from tmpb_probe.settings import Settings


def backend_for(settings: Settings) -> Backend:
    """Compiled code for a built-in model, and torch for a user's."""
    if settings.module is None:
        return BuiltIn(settings)
    # Importing torch takes longer than most jobs.
    from tmpb_probe.agents.module_backend import ModuleBackend

    return ModuleBackend(settings)
