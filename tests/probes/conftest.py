import numpy as np
import pytest
import torch
from torch import nn

import tmpb_probe as tp
from tmpb_probe.recording.header import Header
from tmpb_probe.recording.writer import Writer
from tmpb_probe.tasks.facts import TaskFacts


@pytest.fixture
def plant():
    """Make a recording from each episode's rewards, and any other datasets."""

    def recording(episodes, header=(), **datasets):
        lengths = [len(rewards) for rewards in episodes]
        t = np.concatenate([np.arange(length) for length in lengths])
        given = {
            "episode": np.repeat(np.arange(len(lengths)), lengths),
            "t": t,
            "state": np.zeros(len(t)),
            "terminated": t + 1 == np.repeat(lengths, lengths),
            "truncated": np.zeros(len(t)),
            "reward": np.concatenate(episodes),
            "observations": np.zeros((1, 1)),
            "weight_layer": [0],
            "weight_unit": [-1],
        }
        if "row_step" not in datasets:
            given["update_norm"] = np.ones(len(t))
        writer = Writer()
        writer.append(given | datasets)
        fields = {"status": "finished", "settings": {}, "task": TaskFacts()}
        header = Header(versions={}, channels=(), **fields | dict(header))
        return tp.Recording(header, writer.finish(header))

    return recording


@pytest.fixture
def two_doors():
    """Record a module, untrained, on the doors calm (input 1, 0) and jolt (0, 1)."""

    def recording(module, **options):
        doors = [("calm", [1.0, 0.0], (1, 2)), ("jolt", [0.0, 1.0], (9, 0))]
        with tp.Recorder(module, gamma=0.5, **options) as recorder:
            for door, state, rewards in doors * 10:
                for t, reward in enumerate(rewards):
                    recorder.step(
                        state, reward=reward, td_error=0, door=door, terminated=t == 1
                    )
        return recorder.recording

    return recording


@pytest.fixture
def four_units(two_doors):
    """Unit 0 fires for both doors, 1 for jolt alone, 2 for calm alone and 3 never."""
    net = nn.Sequential(
        nn.Linear(2, 4, bias=False), nn.ReLU(), nn.Linear(4, 1, bias=False)
    )
    weights = torch.tensor([1, 2, -1, 1, 3, -1, -1, -1, 1, 2, 1, 5.0]).double()
    nn.utils.vector_to_parameters(weights, net.double().parameters())
    return two_doors(net)
