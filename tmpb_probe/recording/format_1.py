"""Reading a recording of format 1 as one of today's format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from tmpb_probe.recording import format_1_momentum
from tmpb_probe.recording.attributes import Attributes
from tmpb_probe.recording.header import Header, ModuleFacts, NetworkSizes
from tmpb_probe.recording.sources import Source
from tmpb_probe.tasks.doors import RewardTable
from tmpb_probe.tasks.facts import TaskFacts
from tmpb_probe.tasks.two_door import two_door

_TWO_DOOR_SETTINGS = ("peak_step", "peak_reward", "end_reward")


def upgraded(
    attributes: Attributes, datasets: dict[str, Source]
) -> tuple[Header, dict[str, Source]]:
    """The header, and the datasets with those added that momentum calls for."""
    details = attributes.details
    header = Header(
        format_version=1,
        status=attributes.status,  # type: ignore[arg-type]
        seed=attributes.seed,
        command=attributes.command,
        versions=attributes.versions,
        settings=attributes.settings,
        channels=tuple(details["channels"]),
        every=int(details["every"]),
        job=details.get("job", ""),
        gamma=_number(attributes.settings.get("gamma")),
        lr=_number(attributes.settings.get("lr")),
        task=TaskFacts(doors=tuple(details["doors"])),
        network=msgspec.convert(details.get("architecture"), NetworkSizes | None),
        module=_module(details),
    )
    if "task_digest" in details:  # only the built-in trainer wrote one
        header = replace(
            header,
            task=_task(attributes, datasets),
            episodic=attributes.settings["rule"] != "td-lambda",
        )
        return format_1_momentum.of_trainer(header, datasets)

    header = _with_labels_apart(header)
    no_sizes = details["no_step_updates"]
    if not no_sizes and not format_1_momentum.is_ruled_out(datasets):
        no_sizes = (
            "a file of format 1 does not say whether your optimizer had momentum, and "
            "its updates do not rule that out; run the loop again with this version"
        )
    return replace(header, no_sizes=no_sizes or ""), datasets


def _number(stored: Any) -> float | None:
    if isinstance(stored, int | float):
        return float(stored)
    return None


def _module(details: Mapping[str, Any]) -> ModuleFacts | None:
    if "module" not in details:
        return None
    renamed = {"text": details["module"], "digest": details["module_digest"]}
    return msgspec.convert({**details, **renamed}, ModuleFacts)


def _task(attributes: Attributes, datasets: Mapping[str, Source]) -> TaskFacts:
    settings = attributes.settings
    details = attributes.details
    doors = tuple(details["doors"])
    table: RewardTable
    if "peak_step" in settings:
        table = two_door(*(settings[name] for name in _TWO_DOOR_SETTINGS))
    elif "state_reward" in datasets:
        door = datasets["state_door"][:]
        reward = datasets["state_reward"][:]
        table = RewardTable(
            "", {name: reward[door == k] for k, name in enumerate(doors)}
        )
    else:
        return TaskFacts(doors, details["task_digest"], details["listed"])
    return replace(table.facts(settings["gamma"]), digest=details["task_digest"])


def _with_labels_apart(header: Header) -> Header:
    """A Recorder wrote the user's labels among, and over, its own settings."""
    assert header.module is not None
    class_name = header.module.text.partition("(")[0]
    settings: dict[str, Any] = {
        "task": "own",
        "rule": "own loop",
        "model": f"module:{class_name}",
    }
    for name in ("gamma", "lr"):
        if getattr(header, name) is not None:
            settings[name] = header.settings[name]
    labels = {
        name: value
        for name, value in header.settings.items()
        if name not in settings or value != settings[name]
    }
    return replace(header, settings=settings, labels=labels)
