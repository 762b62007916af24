"""What a run prints, and whether it passed."""

from collections import Counter

from tests.soak.flatness import FEWEST_SAMPLES


def problems(tally, trends):
    """The run passed if there are none."""
    found = list(tally.faults)
    if untried := tally.untried():
        found.append(f"The run never had: {'; '.join(untried)}.")
    if not trends:
        found.append(f"Flatness cannot be judged on fewer than {FEWEST_SAMPLES} samples.")
    return found + [
        f"{each.name} grew from {each.early:.1f} to {each.late:.1f}."
        for each in trends
        if not each.is_flat
    ]


def table(tally, trends):
    passed, failed = _by_group(tally.passed), _by_group(tally.failed)
    lines = [_line("", "Passed", "Failed")]
    lines += [
        _line(name, f"{passed[name]:,}", f"{failed[name]:,}") for name in {**passed, **failed}
    ]
    lines += ["", _line("", "Early", "Late", "Growth", "Allowed", "Peak")]
    for each in trends:
        figures = each.early, each.late, each.late - each.early, each.allowed, each.peak
        lines.append(_line(each.name, *(f"{figure:.1f}" for figure in figures)))
    return "\n".join(lines)


def _by_group(counts):
    groups = Counter()
    for name, count in counts.items():
        groups[name.partition(":")[0]] += count
    return groups


def _line(name, *cells):
    return f"{name:<26}" + "".join(f"{cell:>9}" for cell in cells)
