"""What a recording says about itself, apart from its datasets."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from tmpb_probe.recording.attributes import FORMAT_VERSION, Attributes
from tmpb_probe.tasks.facts import TaskFacts

Status = Literal["finished", "diverged", "collapsed", "cut short"]

_OWN_ATTRIBUTES = (
    "format_version",
    "status",
    "seed",
    "command",
    "settings",
    "versions",
)


@dataclass(frozen=True)
class NetworkSizes:
    """A built-in model: `copies` networks of these sizes. A table has no bias."""

    inputs: int
    hidden: tuple[int, ...] = ()
    bias: bool = True
    copies: int = 1
    activation: str = "relu"


@dataclass(frozen=True)
class ModuleFacts:
    """A user's torch module. None of this is code, or names code to run."""

    text: str  # its repr
    digest: str  # of what it computes, apart from its weights
    parameter_shapes: tuple[tuple[int, ...], ...]
    hidden_modules: tuple[str, ...] | None  # None: the inputs of the later Linears
    input_shape: tuple[int, ...]  # of one observation, with any batch axis
    input_dtype: str
    outputs: int = 1  # with several, a state's value is the largest
    not_repeatable: str = ""  # why a copy does not compute what the module did


@dataclass(frozen=True)
class Header:
    """`settings` and `labels` are for people and pooling. Code decides by the rest."""

    status: Status
    settings: dict[str, Any]
    versions: dict[str, str]
    channels: tuple[str, ...]
    task: TaskFacts
    seed: int | None = None
    every: int = 1
    command: str = ""
    job: str = ""  # equal for requests that give this very file
    labels: dict[str, Any] = field(default_factory=dict)  # a user's own
    gamma: float | None = None
    lr: float | None = None
    episodic: bool = False  # the trainer stepped its optimizer once an episode
    network: NetworkSizes | None = None
    module: ModuleFacts | None = None
    watches: tuple[str, ...] = ()  # the names along the dimension `watch`
    no_sizes: str = ""  # why rows have no known size, contribution or credit
    notes: tuple[str, ...] = ()  # what the rows leave out; results repeat it
    format_version: int = FORMAT_VERSION

    @property
    def own_loop(self) -> bool:
        """Whether a Recorder made it, so that its task is not known."""
        return not self.task.digest

    def to_attributes(self) -> Attributes:
        """As a file holds it."""
        details = msgspec.to_builtins(self)
        own = {name: details.pop(name) for name in _OWN_ATTRIBUTES}
        return Attributes(kind="recording", details=details, **own)

    @staticmethod
    def from_attributes(attributes: Attributes) -> "Header":
        """Raises if a field is missing or has the wrong type."""
        own = {name: getattr(attributes, name) for name in _OWN_ATTRIBUTES}
        return msgspec.convert(attributes.details | own, Header)
