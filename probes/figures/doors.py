"""Which of a result's doors a figure shows, and in which colours."""

import numpy as np

from tmpb_probe.probes.core.result import Result
from tmpb_probe.probes.core.table import Table, shown_doors
from tmpb_probe.probes.figures.style import colours_of


def doors_to_draw(result: Result, places: Table) -> dict[str, str]:
    """Each door's colour: for the contrasted doors, and the best of the others."""
    if "door" not in places:
        return {}
    doors = result.tables.get("doors")
    if doors is None:
        names = list(dict.fromkeys(places["door"]))
        worth = np.zeros(len(names))
    else:
        names = doors["door"].tolist()
        worth = doors["true_value" if "true_value" in doors else "estimate"]
    shown = [names[k] for k in shown_doors(worth, contrasted(result, names))]
    return dict(zip(shown, colours_of(shown), strict=True))


def contrasted(result: Result, names: list[str]) -> list[int]:
    """Where the peak door and the best other door are among these names."""
    doors = (result.about.get(role) for role in ("peak_door", "other_door"))
    return [names.index(door) for door in doors if door in names]
