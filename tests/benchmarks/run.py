"""Time each feature beside its best alternative, and print the tables of docs/performance.md.

Usage: run.py [sweeps] [recording] [own] [probes] [commands] [scaling]. With no section named, it runs them all,
which takes about half an hour, and rewrites those tables.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
from workloads import DEFAULTS, FIVE_DOORS

import tmpb_probe as tp
from tmpb_probe import probes
from tmpb_probe.settings import option_name

HERE = Path(__file__).resolve().parent
PAGE, MARK = (
    HERE.parent.parent / "docs" / "performance.md",
    "<!-- make bench writes everything below -->\n",
)
PROBES = ("shocks", "share", "overlap", "values", "credit", "units")
LAMBDAS = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
VARIANTS = [
    {"rule": rule, "opt": opt}
    for rule in ("paper", "td-lambda", "lambda-return")
    for opt in ("sgd", "rmsprop", "adam", "rmsprop-global")
]
FIVE = {"task": "five-doors.csv", "lr": 1e-4, "episodes": 100}
GYMS = [
    {"task": f"gym:{name}-v1", "rule": "td-lambda", "lr": 1e-3}
    for name in ("FrozenLake", "CartPole")
]


def best(function, *arguments, **options):
    """The least of up to eight timings in about four seconds; of two at least, unless one takes 15 seconds."""
    times = []
    while len(times) < 8 and sum(times) < (4 if len(times) > 1 else 15):
        start = time.perf_counter()
        function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def python(*words, env=None):
    return subprocess.run(
        [sys.executable, *map(str, words)],
        check=True,
        capture_output=True,
        env=os.environ | (env or {}),
    ).stdout


def words(settings):
    listed = {
        name: ",".join(map(str, value)) if isinstance(value, list) else value
        for name, value in settings.items()
    }
    return [
        word for name, value in listed.items() for word in (option_name(name), value)
    ]


def command(*leading, env=None, **settings):
    python("-m", "tmpb_probe", *leading, *words(settings), env=env)


def label(case):
    return ", ".join(
        str(value) if name in ("task", "rule", "opt") else f"{name} {value}"
        for name, value in case.items()
    )


def beside(ours, theirs):
    return f"{ours:.3g} | {theirs:.3g} | **{theirs / ours:.1f}**"


def sweeps():
    yield "case | runs | Python | JAX | ratio | command | JAX process | ratio"
    cases = [
        (case, 32 if case["rule"] == "td-lambda" and case["opt"] != "sgd" else 256)
        for case in VARIANTS
    ]
    cases += [({"hidden": 7}, 256), ({"hidden": 100}, 64), ({"hidden": "64x64"}, 32)]
    cases += [
        ({"hidden": "64x64", "rule": "td-lambda"}, 8),
        ({"episodes": 100_000}, 8),
        (FIVE, 32),
    ]
    cases += [(FIVE | {"rule": "td-lambda"}, 8), *((case, 32) for case in GYMS)]
    for case, seeds in cases:
        settings = DEFAULTS | case | {"lam": LAMBDAS, "seeds": seeds}
        assert not tp.sweep(**settings)["diverged"].any(), (
            "a diverged run stops early, which would flatter us"
        )
        whole, warm = json.loads(
            python(
                HERE / "with_jax.py",
                json.dumps(settings | {"hidden": str(settings["hidden"])}),
            )
        )
        ours = best(tp.sweep, **settings), best(command, "sweep", "--force", **settings)
        yield f"{label(case)} | {8 * seeds} | {beside(ours[0], warm)} | {beside(ours[1], whole)}"


def recording():
    import with_torch

    yield "case | in memory | torch | ratio | command | torch process | ratio"
    cases = [
        *VARIANTS,
        {"hidden": "7"},
        {"hidden": "100"},
        {"hidden": "64x64"},
        {"episodes": 100_000},
        FIVE,
        *GYMS,
    ]
    for case in cases:
        settings = DEFAULTS | case
        assert tp.record(**settings | {"episodes": 100}).status == "finished"
        with_torch.record(settings | {"episodes": 2})
        in_memory = best(tp.record, **settings), best(with_torch.record, settings)
        theirs = best(python, HERE / "with_torch.py", json.dumps(settings), "theirs.h5")
        yield f"{label(case)} | {beside(*in_memory)} | {beside(best(command, 'record', '--force', out='ours.h5', **settings), theirs)}"


def own():
    import with_torch

    yield "case | ours | alternative | ratio"
    for rule in ("paper", "td-lambda"):
        settings = DEFAULTS | {"rule": rule, "episodes": 300}
        ours = best(
            tp.record, model=tp.record(episodes=1).module(0), rule=rule, episodes=300
        )
        theirs = best(with_torch.record, settings, stepwise=True)
        yield f"a user's module, {rule}, against one backward pass a step | {beside(ours, theirs)}"
    loggers = (
        lambda net: nullcontext(),
        lambda net: tp.Recorder(net, "own.h5", force=True),
        with_torch.HookLogger,
    )
    plain, ours, theirs = (
        best(with_torch.streaming, 1500, logger) for logger in loggers
    )
    yield f"time that logging adds to 1,500 streaming steps ({plain:.2f} s), against hooks | {beside(ours - plain, theirs - plain)}"


def probe_times():
    import with_numpy

    yield "probe | input | Python | numpy | ratio | command | numpy process | ratio"
    inputs = {
        "1 run": {},
        "100,000 episodes": {"episodes": 100_000},
        "200 runs": {"seeds": 200},
    }
    for number, (size, settings) in enumerate(inputs.items()):
        paths = tp.record(out=f"input-{number}", **{"seeds": 1} | settings).paths
        for name in PROBES:
            ours, theirs = (
                getattr(probes, name)(paths[0]).metrics,
                with_numpy.measure(name, paths[:1])[0],
            )
            assert all(
                np.isclose(ours[key], theirs[key], rtol=2e-3)
                for key in ours.keys() & theirs.keys()
            )
            warm = (
                best(getattr(probes, name), paths),
                best(with_numpy.measure, name, paths),
            )
            whole = (
                best(command, "analyze", name, paths[0].parent, "--json"),
                best(python, HERE / "with_numpy.py", name, *paths),
            )
            yield f"{name} | {size} | {beside(*warm)} | {beside(*whole)}"


def commands():
    import with_numpy

    from tmpb_probe.probes.paper.claims.evidence import CONTROLS

    yield "case | against | ours | alternative | ratio"
    with_torch = best(python, HERE / "with_torch.py", json.dumps(DEFAULTS), "theirs.h5")
    cold = best(
        lambda: command(
            "record", "--force", env={"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=".")}
        )
    )
    yield f"`record` with an empty compile cache | plain torch | {beside(cold, with_torch)}"
    yield f"`--help` | importing click | {beside(best(command, '--help'), best(python, '-c', 'import click'))}"
    recorded = best(command, "record", "--force", out="one.h5")
    yield f"`analyze credit`, with its figure | `record` | {beside(best(command, 'analyze', 'credit', 'one.h5'), recorded)}"
    for name in ("shocks", "overlap"):
        each = 200 * (
            best(lambda: tp.record(out="one.h5", force=True))
            + best(with_numpy.measure, name, ["one.h5"])
        )
        ours = (
            best(tp.sweep, probes=[getattr(probes, name)]),
            best(command, "sweep", "--force", probe=name),
        )
        yield f"`tp.sweep` of 200 runs with {name} | 200 × (`tp.record` to a file + numpy) | {beside(ours[0], each)}"
        yield f"`sweep --probe {name}` | the same | {beside(ours[1], each)}"
    probes.verdict(seeds=1)
    parts = sum(
        best(tp.sweep, lam="0:1:0.02", control=name)
        for name in CONTROLS
        if name != "peak-at-3"
    )
    parts += best(tp.sweep, probes=[probes.shocks, probes.share])
    yield f"`probes.verdict` | its sweeps alone | {beside(best(probes.verdict), parts)}"
    yield f"`verdict` | the same | {beside(best(command, 'verdict'), parts)}"
    yield f"`figures` | the same | {beside(best(command, 'figures', out='figures'), parts)}"


def footprint(*arguments):
    """Seconds and peak megabytes of a command. A small parent starts it, since a child inherits the peak."""
    parent = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    parent += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    kilobytes = int(
        python("-c", parent, sys.executable, "-m", "tmpb_probe", *arguments)
    )
    return time.perf_counter() - start, kilobytes / 1000


def scaling():
    yield "command | from → to | seconds | ratio | peak MB"
    for steps in (100, 1000):
        Path(f"{steps}.csv").write_text("a,b\n" + "1,0\n" * (steps - 1) + "1,9\n")
    long_doors = "--encoding door-count --lr 1e-9 --rule td-lambda --episodes 300"
    cases = [
        ("record --channels all --opt adam --force --out {}.h5 --episodes {}", 10_000),
        *((f"analyze {name} --json {{}}.h5", 10_000) for name in PROBES),
        ("record --force --out many-{} --seeds {}", 20),
        ("analyze share --json many-{}", 20),
        ("sweep --force --seeds {}", 10_000),
        ("sweep --force --opt rmsprop --seeds 20 --episodes {}", 50_000),
        (f"sweep --force {long_doors} --task {{}}.csv", 100),
    ]
    for pattern, size in cases:
        footprint(*pattern.replace("{}", str(size)).split())
        (small, small_mb), (large, large_mb) = (
            footprint(*pattern.replace("{}", str(n)).split()) for n in (size, 10 * size)
        )
        shown = pattern.replace("{}", "N").replace(" --force", "")
        yield f"`{shown}` | {size:,} → {10 * size:,} | {small:.2f} → {large:.2f} | {large / small:.1f} | {small_mb:.0f} → {large_mb:.0f}"


SECTIONS = {
    "sweeps": sweeps,
    "recording": recording,
    "own": own,
    "probes": probe_times,
    "commands": commands,
    "scaling": scaling,
}


def main(chosen):
    from tmpb_probe.parallel import cores
    from tmpb_probe.recording.container import processor

    lines = [
        f"Measured on {cores()} cores of {processor()}, with Python {sys.version.split()[0]}."
    ]
    for name in chosen or SECTIONS:
        lines += ["", f"### {name.capitalize()}", ""]
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            rows = [FIVE_DOORS, *zip(*FIVE_DOORS.values(), strict=True)]
            Path("five-doors.csv").write_text(
                "\n".join(",".join(map(str, row)) for row in rows)
            )
            for number, row in enumerate(SECTIONS[name]()):
                print(row, flush=True)
                lines += [
                    f"| {row} |",
                    *["|" + " --- |" * (row.count("|") + 1)] * (number == 0),
                ]
    if not chosen:
        PAGE.write_text(
            PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines) + "\n"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
