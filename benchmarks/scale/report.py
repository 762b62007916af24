"""The figures of one run as a Markdown table, and which of them are outside their bounds."""

from statistics import median
from typing import NamedTuple

from benchmarks.scale.measure import Conduct, Creation
from benchmarks.scale.meters import Timing


class Results(NamedTuple):
    services: int
    kubectl_tenth: Timing
    operator_tenth: Creation
    kubectl: Timing
    operator: Creation
    conduct: Conduct


class Verdict(NamedTuple):
    what: str
    figure: str
    target: str = ""
    is_met: bool | None = None


def judge(results: Results) -> list[Verdict]:
    count, kubectl_tenth, operator_tenth, kubectl, operator, conduct = results
    ratio = operator.children.seconds / kubectl.seconds
    growth = operator.children.seconds / operator_tenth.children.seconds
    cpu_growth = operator.cpu_seconds / operator_tenth.cpu_seconds
    kubectl_growth = kubectl.seconds / kubectl_tenth.seconds
    return [
        Verdict(
            f"Children of {count:,} services, against kubectl",
            f"{ratio:.2f} ({operator.children.seconds:.1f} s against {kubectl.seconds:.1f} s)",
            "at most 1",
            ratio <= 1,
        ),
        Verdict("Until each also has a status", f"{operator.reported_seconds:.1f} s"),
        Verdict(
            f"Time for {count:,}, against {count // 10:,}",
            f"{growth:.1f} (the operator's CPU {cpu_growth:.1f}, kubectl {kubectl_growth:.1f})",
            "at most 10",
            growth <= 10,
        ),
        *_judge_conduct(conduct),
    ]


def _judge_conduct(conduct: Conduct) -> list[Verdict]:
    return [
        Verdict("Peak memory", f"{conduct.peak_mib:.0f} MiB", "under 250", conduct.peak_mib < 250),
        _none("Writes on restart", conduct.writes_on_restart),
        _none("Writes at rest", conduct.writes_at_rest),
        _within_a_second("An edit, at rest", conduct.edits_at_rest),
        _within_a_second("An edit, during a resync", conduct.edits_in_resync),
        _within_a_second("An edit, just after a restart", conduct.edits_after_restart),
        Verdict("From launch to ready", f"{median(conduct.starts):.1f} s"),
    ]


def format_report(results: Results) -> str:
    noise = (
        f"Other processes took {results.kubectl.noise:.0%} of the machine while kubectl was timed, "
        f"{results.operator.children.noise:.0%} while the operator was "
        f"({results.operator_tenth.children.noise:.0%} for the tenth), and "
        f"{results.conduct.noise:.0%} during the restarts and edits."
    )
    return _table(judge(results), noise)


def format_large(count: int, creation: Creation, conduct: Conduct) -> str:
    children = (
        f"{creation.children.seconds:.1f} s (the operator's CPU {creation.cpu_seconds:.1f} s)"
    )
    verdicts = [
        Verdict(f"Children of {count:,} services", children),
        Verdict("Until each also has a status", f"{creation.reported_seconds:.1f} s"),
        *_judge_conduct(conduct),
    ]
    noise = (
        f"Other processes took {creation.children.noise:.0%} of the machine while the operator was "
        f"timed, and {conduct.noise:.0%} during the restarts and edits."
    )
    return _table(verdicts, noise)


def _table(verdicts: list[Verdict], note: str) -> str:
    rows = [("What", "Figure"), ("---", "---"), *((each.what, each.figure) for each in verdicts)]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note])


def shortfalls(results: Results) -> list[str]:
    return [
        f"{each.what}: {each.figure}, where it should be {each.target}."
        for each in judge(results)
        if each.is_met is False
    ]


def _none(what: str, writes: int) -> Verdict:
    return Verdict(what, str(writes), "0", writes == 0)


def _within_a_second(what: str, seconds: list[float]) -> Verdict:
    figure = f"{max(seconds):.2f} s at worst of {len(seconds)}, median {median(seconds):.2f} s"
    return Verdict(what, figure, "under 1 s", max(seconds) < 1)
