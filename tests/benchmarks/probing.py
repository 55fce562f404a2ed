"""The probes against plain numpy scripts."""

import numpy as np
from timing import HERE, beside, best, command, python

import tmpb_probe as tp
from tmpb_probe import probes

PROBES = ("shocks", "share", "overlap", "values", "credit", "units")
INPUTS = {
    "1 run": {"seeds": 1},
    "50,000 episodes": {"seeds": 1, "episodes": 50_000},
    "100 runs": {"seeds": 100},
}


def _recorded():
    for number, settings in enumerate(INPUTS.values()):
        yield tp.record(out=f"input-{number}", **settings).paths


def in_python():
    import with_numpy

    yield " | ".join(["probe", *(f"{size} | numpy | ratio" for size in INPUTS)])
    inputs = list(_recorded())
    for name in PROBES:
        probe = getattr(probes, name)
        ours = probe(inputs[0]).metrics
        theirs = with_numpy.measure(name, inputs[0])[0]
        for key in ours.keys() & theirs.keys():
            assert np.isclose(ours[key], theirs[key], rtol=2e-3), key
        cells = [
            beside(best(probe, paths), best(with_numpy.measure, name, paths))
            for paths in inputs
        ]
        yield " | ".join([name, *cells])


def as_commands():
    yield "probe | input | command | numpy process | ratio"
    for size, paths in zip(INPUTS, _recorded(), strict=True):
        for name in PROBES:
            ours = best(command, "analyze", name, paths[0].parent, "--json")
            theirs = best(python, HERE / "with_numpy.py", name, *paths)
            yield f"{name} | {size} | {beside(ours, theirs)}"
