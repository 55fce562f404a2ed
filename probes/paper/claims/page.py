"""A verdict as one self-contained HTML page."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from tmpb_probe.probes.core.preference import VOID_MEANING
from tmpb_probe.probes.core.table import notable, settings_text, with_interval
from tmpb_probe.probes.paper.claims.catalogue import GROUPS
from tmpb_probe.probes.paper.claims.gathering import Gathered
from tmpb_probe.probes.paper.claims.judging import Ruling
from tmpb_probe.probes.paper.door_tasks import LAMBDAS, table_of
from tmpb_probe.probes.paper.zone import Zone
from tmpb_probe.settings import command_line


class Picture(NamedTuple):
    """A figure as a data URL, with its caption."""

    url: str
    caption: str


def page(
    gathered: Gathered,
    rulings: Sequence[Ruling],
    sentences: Sequence[str],
    map_url: str,
) -> str:
    """The page's text. `map_url` is the figure of the controls."""
    import jinja2

    settings = gathered.settings.as_dict()
    baseline = Zone(gathered.baseline)
    pictures = [
        Picture(baseline.figure_url(), f"The baseline. {baseline.summary}"),
        Picture(map_url, "The inverted fraction under each control."),
    ]
    if gathered.horizon:
        caption = f"The horizon account. {gathered.horizon.summary}"
        pictures.append(Picture(gathered.horizon.figure_url(), caption))
    if gathered.weighting:
        caption = f"The weights at the zone's centre. {gathered.weighting.summary}"
        pictures.append(Picture(gathered.weighting.figure_url(), caption))

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        label=f"{settings_text(notable(settings))}; {baseline.seeds} seeds",
        sentences=sentences,
        groups={
            group: [ruling for ruling in rulings if ruling.claim.group == group]
            for group in GROUPS
        },
        not_applicable=gathered.evidence.not_applicable,
        pictures=pictures,
        settings=settings,
        doors=table_of(gathered.settings, fewest_doors=2).table,
        versions=gathered.baseline.versions,
        commands=_commands(gathered, baseline.seeds),
        void=VOID_MEANING,
        with_interval=with_interval,
    )


def _commands(gathered: Gathered, seeds: int) -> dict[str, str]:
    """Empty if the settings hold something that only Python can give."""
    if not gathered.settings.from_command:
        return {}
    options = notable(gathered.settings.as_dict())
    options |= {"seed": gathered.baseline.seed or None, "seeds": seeds}
    one_control = options | {"lambda": LAMBDAS, "control": "NAME"}
    return {
        "verdict": command_line("verdict", options | {"out": "report.html"}),
        "control": command_line("sweep", one_control),
    }
