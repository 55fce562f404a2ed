"""Reading a recording of format 1 as one of today's format."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tmpb_probe.recording.container import Attributes
from tmpb_probe.recording.header import Header
from tmpb_probe.tasks.doors import RewardTable, two_door
from tmpb_probe.tasks.facts import TaskFacts


def header_of(attributes: Attributes, arrays: Mapping[str, Any]) -> Header:
    details, settings = attributes.details, attributes.settings
    trainer = "task_digest" in details
    module = None
    if "module" in details:
        module = {"text": details["module"], "digest": details["module_digest"]}
        module |= {
            k: details[k]
            for k in (
                "parameter_shapes",
                "hidden_modules",
                "input_shape",
                "input_dtype",
            )
        }
    task = TaskFacts(
        tuple(details["doors"]),
        details.get("task_digest", ""),
        details.get("listed", False),
    )
    if "state_reward" in arrays:
        door, reward = arrays["state_door"][:], arrays["state_reward"][:]
        table = RewardTable(
            "", {name: reward[door == k] for k, name in enumerate(task.doors)}
        )
        if "peak_step" in settings:
            table = two_door(
                settings["peak_step"], settings["peak_reward"], settings["end_reward"]
            )
        task = table.facts(settings["gamma"])
    fields = {
        name: getattr(attributes, name)
        for name in ("status", "seed", "command", "settings", "versions")
    }
    fields |= {
        "channels": details["channels"],
        "every": details["every"],
        "task": msgspec.to_builtins(task),
    }
    fields |= {
        "gamma": settings.get("gamma"),
        "lr": settings.get("lr"),
        "format_version": 1,
    }
    fields |= {
        "episodic": trainer and settings["rule"] != "td-lambda",
        "no_sizes": details.get("no_step_updates") or "",
    }
    return msgspec.convert(
        fields | {"network": details.get("architecture"), "module": module}, Header
    )
