"""The rows that have peers, as one picture."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas

from benchmarks.plan import LIMIT, MODELET, PEERS
from benchmarks.rows import ROWS
from benchmarks.samples import Run
from benchmarks.table import TITLES, number
from benchmarks.verdicts import Relative, Row, figure

# Middle tones on no background, which show on white and on black.
_INK, _OURS, _THEIRS = "#767e89", "#2f81f7", "#8c959f80"
_STYLE = {
    "font.size": 10,
    "text.color": _INK,
    "ytick.labelcolor": _INK,
    "svg.hashsalt": "modelet",  # The same samples give the same file.
}
_COLUMNS = 3


def draw(run: Run, path: Path) -> None:
    rows = [row for row in ROWS if any(figure(run.samples, row, peer) for peer in PEERS)]
    lines = max(-(-len(rows) // _COLUMNS), 1)
    with matplotlib.rc_context(_STYLE):
        canvas = Canvas(figsize=(10.5, 2.1 * lines), layout="constrained")
        canvas.get_layout_engine().set(hspace=0.1, wspace=0.05)
        for place, row in enumerate(rows, start=1):
            _panel(canvas.add_subplot(lines, _COLUMNS, place), run, row)
        canvas.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _panel(axes: Any, run: Run, row: Row) -> None:
    # Where the limit is not the target, it would dwarf every server.
    shows_limit = isinstance(row.target, Relative) and LIMIT in row.target.servers
    servers = [MODELET, *PEERS, *[LIMIT] * shows_limit]
    figures = {server: found for server in servers if (found := figure(run.samples, row, server))}
    widest = max(each.high for each in figures.values())
    for place, (server, each) in enumerate(figures.items()):
        is_ours = server == MODELET
        axes.barh(place, each.median, height=0.68, color=_OURS if is_ours else _THEIRS)
        axes.hlines(place, each.low, each.high, color=_INK, linewidth=1.5)
        style = {"color": _OURS, "weight": "bold"} if is_ours else {}
        axes.text(each.high + widest * 0.03, place, number(each.median), va="center", **style)
    axes.set_yticks(range(len(figures)), [TITLES[server] for server in figures])
    axes.set(xticks=[], xlim=(0, widest * 1.3), ylim=(max(len(figures), 5) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    work, _, unit = row.title.rpartition(", ")
    better = "lower" if row.lower_is_better else "higher"
    axes.set_title(work, loc="left", size=11, weight="bold", color=_INK, pad=17)
    axes.text(0, 1.03, f"{unit}; {better} is better", transform=axes.transAxes, size=9)
