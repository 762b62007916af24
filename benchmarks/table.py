"""The results as Markdown."""

import re
from statistics import median

from benchmarks.errors import SetupError
from benchmarks.paired import number as number
from benchmarks.plan import LIMIT, MODELET
from benchmarks.rows import ROWS
from benchmarks.samples import Run
from benchmarks.verdicts import Figure, Verdict, figure, judge

TITLES = {
    MODELET: "Modelet",
    "mosec": "mosec",
    "triton": "Triton",
    "mlserver": "MLServer",
    "kserve": "KServe",
    LIMIT: "In process",
}
_OPENING, _CLOSING = "<!-- benchmark -->", "<!-- /benchmark -->"


def render(run: Run, *, for_page: bool = False) -> str:
    """A page has the spread in small print. A terminal has aligned columns, and the targets."""
    servers = [name for name in TITLES if any(sample.server == name for sample in run.samples)]
    lines = [["Workload", *(TITLES[server] for server in servers), "Target", "Met"]]
    for row in ROWS:
        figures = [figure(run.samples, row, server) for server in servers]
        # A row that was not asked for is shown if its figures came with another's.
        if any(figures):
            cells = [_cell(each, for_page) for each in figures]
            lines.append([row.title, *cells, row.goal, _outcome(judge(run.samples, row))])
    if for_page:
        lines = [line[:-2] for line in lines]
    widths = [3 if for_page else max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    table = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    return f"{table}\n\n{_conditions(run)}"


def between_markers(page: str, text: str) -> str:
    """The page, with `text` in place of its earlier results."""
    marked = re.search(f"{_OPENING}(.*?){_CLOSING}", page, re.DOTALL)
    if not marked:
        raise SetupError(f"The page needs {_OPENING} and {_CLOSING}. Add them, and use --report.")
    return f"{page[: marked.start(1)]}\n{text}\n{page[marked.end(1) :]}"


def _cell(figure: Figure | None, for_page: bool) -> str:
    if figure is None:
        return ""
    spread = f"{number(figure.low)} to {number(figure.high)}" if figure.low < figure.high else ""
    detail = "; ".join(filter(None, [spread, figure.setting]))
    if not detail:
        return number(figure.median)
    return number(figure.median) + (f"<br><sub>{detail}</sub>" if for_page else f" ({detail})")


def _outcome(verdict: Verdict) -> str:
    word = {True: "Yes", False: "**No**", None: ""}[verdict.met]
    ratio = "" if verdict.ratio is None else f"{verdict.ratio:.2f}x"
    return ", ".join(filter(None, [word, ratio]))


def _conditions(run: Run) -> str:
    rounds = max(sample.round for sample in run.samples)
    steal = [sample.steal for sample in run.samples]
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    return (
        f"The median and range of {rounds} round{'s' * (rounds > 1)}, on {run.date}. "
        f"{run.machine}. The hypervisor took {median(steal):.0%} of the median sample's time, and "
        f"{max(steal):.0%} of the worst's. {versions}."
    )
