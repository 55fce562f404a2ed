"""Time each feature beside its best alternative.

Usage: run.py [SECTION ...]. With none named, it runs those that docs/performance.md
shows. A section that the page shows is rewritten there.
"""

import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import agents
import probing
import scaling
import training
from timing import HERE
from workloads import FIVE_DOORS

PAGE = HERE.parent.parent / "docs" / "performance.md"

# Each yields a table's rows, the header first.
SECTIONS = {
    "sweeps": training.sweeps,
    "settings": training.settings,
    "recording": training.recording,
    "modules": training.modules,
    "loops": agents.loops,
    "rows": agents.rows,
    "probes": probing.in_python,
    "questions": training.questions,
    "more-sweeps": training.more_sweeps,
    "probe-commands": probing.as_commands,
    "scaling": scaling.scaling,
}


def marker(name):
    return f"<!-- make bench: {name} -->\n"


def table(name):
    lines = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = [FIVE_DOORS, *zip(*FIVE_DOORS.values(), strict=True)]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        Path("five-doors.csv").write_text(text)
        for row in SECTIONS[name]():
            print(row, flush=True)
            lines.append(f"| {row} |\n")
    columns = lines[0].count("|") - 1
    lines.insert(1, "|" + " --- |" * columns + "\n")
    return "".join(lines)


def rewrite(name, text):
    old_table = re.escape(marker(name)) + r"\n?(\|.*\n)*"
    new_table = f"{marker(name)}\n{text}"
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(old_table, lambda _: new_table, page), encoding="utf-8")


def main(chosen):
    page = PAGE.read_text(encoding="utf-8")
    for name in chosen or [name for name in SECTIONS if marker(name) in page]:
        rewrite(name, table(name))


if __name__ == "__main__":
    main(sys.argv[1:])
