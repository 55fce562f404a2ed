"""Every figure of the manual, from nothing."""

from functools import partial
from pathlib import Path

from tmpb_probe import probes
from tmpb_probe.probes.core.report import write_whole
from tmpb_probe.probes.figures import accounts
from tmpb_probe.probes.figures.style import render, styled
from tmpb_probe.probes.paper.horizon import LAMBDAS
from tmpb_probe.runs import record
from tmpb_probe.settings import DECLARED
from tmpb_probe.sweeps.run import sweep
from tmpb_probe.tasks.doors import two_door


def make_figures(folder: Path, seeds: int) -> list[Path]:
    paths = []

    def path(name: str) -> Path:
        paths.append(folder / f"{name}.png")
        return paths[-1]

    def runs(channels: str, opt: str = "sgd") -> list[object]:
        """Each is recorded when a probe asks for it, so that few are in memory at once."""
        return [
            partial(record, seed=seed, opt=opt, channels=channels)
            for seed in range(seeds)
        ]

    with styled():
        write_whole(
            path("task"),
            render(accounts.task(two_door(), DECLARED["gamma"].default), "png"),
        )
    probes.zone(sweep(lam=LAMBDAS, opt=["sgd", "rmsprop"], seeds=seeds)).figure(
        path("zone")
    )
    probes.shocks(runs("none"), runs("none", "rmsprop")).figure(path("shocks"))
    probes.share(runs("update")).figure(path("share"))
    probes.overlap(runs("weights")).figure(path("overlap"))
    probes.credit(runs("update,weights")).figure(path("credit"))
    probes.units(runs("weights")[0]).figure(path("units"))
    verdict = probes.verdict(seeds=seeds)
    verdict.figure(path("controls"))
    verdict.horizon.figure(path("horizon"))
    return paths
