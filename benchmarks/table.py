"""The results as Markdown: for the terminal, the benchmarks page and the README."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.errors import SetupError
from benchmarks.paired import number
from benchmarks.plan import LIMIT, MODELET
from benchmarks.rows import ALONE, BESIDE_PEERS
from benchmarks.samples import Run
from benchmarks.verdicts import Relative, Row, figure, judged, lead, verdict

TITLES = {
    MODELET: "Modelet",
    "mosec": "mosec",
    "triton": "Triton",
    "mlserver": "MLServer",
    "kserve": "KServe",
    LIMIT: "In process",
}
_OPENING, _CLOSING = "<!-- benchmark -->", "<!-- /benchmark -->"
_SATURATED = 0.9


def for_page(run: Run) -> str:
    tables = (_beside_peers(run, "{}<br><sub>{}</sub>"), _alone(run))
    return "\n\n".join([*(markdown(lines) for lines in tables), _conditions(run)])


def for_terminal(run: Run) -> str:
    tables = (_beside_peers(run, "{} [{}]"), _alone(run), _targets(run))
    warnings = [
        f"The load generator may have held {server} back on {case}: it was {share:.0%} busy."
        for (case, server), share in _load_shares(run).items()
        if share > _SATURATED
    ]
    shown = (markdown(lines, aligned=True) for lines in tables if len(lines) > 1)
    return "\n\n".join([*shown, _conditions(run), *warnings])


def headline(run: Run) -> str:
    rows = {row.metric: row for row in BESIDE_PEERS}

    def ours(metric: str) -> str:
        return _cell(run, rows[metric], MODELET, "{}")

    def against(metric: str) -> str:
        found = lead(run, rows[metric])
        assert found
        return f"{found[0].median:.2f} times {TITLES[found[1].server]}'s rate"

    return textwrap.fill(
        f"On one core, Modelet answers {ours('small')} requests a second for a small ONNX model, "
        f"which is {against('small')}. Over gRPC it answers {ours('grpc')}, or {against('grpc')}. "
        f"For XGBoost it answers {ours('xgboost')}, or {against('xgboost')}, and for MiniLM "
        f"{ours('minilm')}, or {against('minilm')}. Its first answer comes {ours('launch')} s "
        f"after launch, and all its processes then use {ours('launch-mib')} MiB.",
        width=120,
    )


def markdown(lines: Sequence[Sequence[str]], *, aligned: bool = False) -> str:
    widths = [max(map(len, column)) if aligned else 0 for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * max(width, 3) for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def rewrite(path: Path, text: str) -> None:
    """Puts `text` in place of the page's earlier results."""
    page = path.read_text("utf-8")
    marked = re.search(f"{_OPENING}(.*?){_CLOSING}", page, re.DOTALL)
    if not marked:
        raise SetupError(f"{path} needs {_OPENING} and {_CLOSING}. Add them, and use --report.")
    path.write_text(f"{page[: marked.start(1)]}\n{text}\n{page[marked.end(1) :]}", "utf-8")


def _beside_peers(run: Run, layout: str) -> list[list[str]]:
    servers = [name for name in TITLES if any(each.server == name for each in run.series())]
    lines = [["Workload", "Modelet's lead", *(TITLES[server] for server in servers)]]
    for row in BESIDE_PEERS:
        if any(cells := [_cell(run, row, server, layout) for server in servers]):
            ahead = ""
            if found := lead(run, row):
                ratio, peer = found
                detail = f"over {TITLES[peer.server]}; {len(peer.values)} rounds"
                ahead = layout.format(ratio.times(), detail)
            lines.append([f"{row.title}, {row.unit}", ahead, *cells])
    return lines


def _alone(run: Run) -> list[list[str]]:
    lines = [["Modelet in other conditions", "Figure", "Ratio", "To"]]
    for row in ALONE:
        if cell := _cell(run, row, MODELET, "{} ({})"):
            ratio, base = "", ""
            if isinstance(row.target, Relative) and (found := judged(run, row)):
                ratio, base = found.times(), row.target.label
            lines.append([f"{row.title}, {row.unit}", cell, ratio, base])
    return lines


def _targets(run: Run) -> list[list[str]]:
    lines = [["Work", "Target", "Measured", "Met"]]
    for row in (*BESIDE_PEERS, *ALONE):
        if (found := judged(run, row)) and row.target and row.target.bound is not None:
            goal, measured = f"{'≤' if row.is_cost else '≥'} {number(row.target.bound)}", str(found)
            if isinstance(row.target, Relative):
                goal, measured = f"{goal}x {row.target.label}", found.times()
            lines.append([f"{row.title}, {row.unit}", goal, measured, verdict(run, row)])
    return lines


def _cell(run: Run, row: Row, server: str, layout: str) -> str:
    if not (series := run.find(row.metric, server)):
        return ""
    cpu = run.find(f"{row.metric}-cpu", server)
    details = [f"{number(median(cpu.values))} µs" if cpu else "", series.setting]
    value, detail = number(figure(row, series)), "; ".join(filter(None, details))
    return layout.format(value, detail) if detail else value


def _load_shares(run: Run) -> dict[tuple[str, str], float]:
    return {
        (series.metric.removesuffix("-load"), series.server): median(series.values)
        for series in run.series()
        if series.metric.endswith("-load")
    }


def _conditions(run: Run) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    return textwrap.fill(
        f"Measured on {run.date}. {run.machine}. The "
        f"hypervisor took at most {max(each.steal for each in run.results.values()):.0%} of a "
        "workload's time, and the load generator needed at most "
        f"{max(_load_shares(run).values(), default=0):.0%} of its core. {versions}.",
        width=120,
        break_on_hyphens=False,
    )
