"""Modelet's lead over the best peer on each workload, with its interval, as one picture."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.paired import number
from benchmarks.plan import MODELET
from benchmarks.rows import BESIDE_PEERS
from benchmarks.samples import Run
from benchmarks.table import TITLES
from benchmarks.verdicts import lead

# Middle tones on no background, which show on white and on black.
_INK, _AHEAD, _BEHIND = "#767e89", "#2f81f7", "#d9730d"
_STYLE = {
    "font.size": 10,
    "text.color": _INK,
    "xtick.labelcolor": _INK,
    "svg.hashsalt": "modelet",  # The same samples give the same file.
}


def draw(run: Run, path: Path) -> None:
    leads = [(row, *found) for row in BESIDE_PEERS if (found := lead(run, row))]
    with matplotlib.rc_context(_STYLE):
        canvas = Figure(figsize=(10, 1.1 + 0.46 * len(leads)), layout="constrained")
        axes, ends = canvas.add_subplot(), [0.6, 1.7]
        beside = {"transform": axes.get_yaxis_transform(), "va": "center"}
        for place, (row, ratio, peer) in enumerate(leads):
            low, high = ratio.interval or (ratio.median, ratio.median)
            ends += low, high
            colour = _AHEAD if low > 1 else _BEHIND if high < 1 else _INK
            axes.barh(place, ratio.median - 1, left=1, height=0.55, color=colour, alpha=0.3)
            axes.plot([low, high], [place, place], "|-", color=colour, linewidth=1.6)
            axes.plot(ratio.median, place, "o", color=colour, markersize=5)
            ours = run.find(row.metric, MODELET)
            assert ours
            figures = (
                f"{number(median(ours.values))} {row.unit}; "
                f"{TITLES[peer.server]} {number(median(peer.values))}"
            )
            axes.text(-0.02, place - 0.17, row.title, ha="right", weight="bold", **beside)
            axes.text(-0.02, place + 0.21, figures, ha="right", size=9, **beside)
            axes.text(1.02, place, ratio.times(), color=colour, weight="bold", **beside)
        ticks = [2.0**power for power in range(-6, 7)]
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        axes.set(xlim=(min(ends) / 1.1, max(ends) * 1.1), ylim=(len(leads) - 0.4, -0.6), yticks=[])
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.grid(axis="x", color=_INK, alpha=0.2)
        axes.axvline(1, color=_INK, linewidth=1)
        axes.spines[:].set_visible(False)
        canvas.suptitle("Modelet's lead over the best other server, on one core", weight="bold")
        axes.set_title("Right of 1x, Modelet is better. The line is the 95% interval.", size=9)
        canvas.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
