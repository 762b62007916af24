"""The results as Markdown."""

from collections.abc import Mapping
from statistics import median

from benchmarks.paired import Estimate, number, ratio
from benchmarks.table import markdown
from benchmarks.texts.measure import DEFAULTS, Entrant, Samples
from benchmarks.texts.servers import MODELET


def lead(samples: Samples, other: Entrant) -> Estimate:
    ours, theirs = ([each.rate for each in samples[key]] for key in ((MODELET, DEFAULTS), other))
    return ratio(ours[: len(theirs)], theirs)


def render(by_title: Mapping[str, Samples]) -> str:
    lines = [["Work", "Server", "Texts/s", "CPU ms a text", "Modelet's lead"]]
    for title, samples in by_title.items():
        for entrant, rounds in samples.items():
            figures = (number(median(column)) for column in zip(*rounds, strict=True))
            times = "" if entrant == (MODELET, DEFAULTS) else lead(samples, entrant).times()
            lines.append([title, ", ".join(entrant), *figures, times])
    return markdown(lines)
