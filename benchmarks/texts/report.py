"""The results as Markdown."""

from collections.abc import Mapping
from statistics import median

from benchmarks.table import number
from benchmarks.texts.measure import DEFAULTS, Rates
from benchmarks.texts.servers import MODELET


def lead(rates: Rates, other: tuple[str, str]) -> float:
    """Modelet's rate over another's, round by round, as the machine's speed drifts."""
    pairs = zip(rates[MODELET, DEFAULTS], rates[other], strict=True)
    return median(ours / theirs for ours, theirs in pairs)


def render(by_title: Mapping[str, Rates]) -> str:
    titles = [cell for title in by_title for cell in (f"{title}, texts/s", "Modelet's lead")]
    lines = [["Server", *titles], ["---"] * (len(titles) + 1)]
    for key in dict.fromkeys(key for rates in by_title.values() for key in rates):
        line = [", ".join(key)]
        for rates in by_title.values():
            if key not in rates:
                line += ["", ""]
                continue
            low, middle, high = (number(pick(rates[key])) for pick in (min, median, max))
            ratio = "" if key[0] == MODELET else f"{lead(rates, key):.2f}x"
            line += [f"{middle} ({low} to {high})", ratio]
        lines.append(line)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
