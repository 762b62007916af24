"""One comparison: a trial of each peer's settings, and then rounds in which all take turns."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from statistics import geometric_mean
from subprocess import SubprocessError
from time import monotonic

from benchmarks.errors import VoidRun
from benchmarks.paired import number, turns
from benchmarks.plan import MODELET, Case, Comparison, Launch, settings
from benchmarks.samples import Result, Sampler, Series

_FEWEST_ROUNDS = 6  # That give an interval.
_TRIAL_SECONDS, _TRIAL_ROUNDS = 0.2, 8
_TRIAL_SHARE = 0.07  # Of the comparison's time, for each peer.
_CLOSE_BEHIND = 0.8


def compare(
    comparison: Comparison,
    sampler_of: Callable[[Launch, Case], Sampler],
    *,
    servers: Collection[str],
    rounds: int,
    deadline: float,
) -> Result:
    """With no `rounds`, as many as fit. One that fails loses its samples, and the rest go on."""
    entrants: dict[tuple[Case, str], tuple[str, Sampler]] = {}
    taken: dict[tuple[Case, str], list[dict[str, float]]] = defaultdict(list)
    failures = []

    @contextmanager
    def or_drop(case: Case, server: str) -> Iterator[None]:
        try:
            yield
        except (VoidRun, OSError, SubprocessError) as error:
            failures.append(f"{server} on {case.name}: {error}")
            print(f"  {failures[-1]}", flush=True)
            entrants.pop((case, server), None)

    for case, server in entries(comparison, servers):
        with or_drop(case, server):
            candidates = {}
            for setting in settings(server, case, comparison.workload):
                launch = Launch(server, setting, comparison.workload, case.cores)
                candidates[setting.name] = sampler = sampler_of(launch, case)
                sampler(case.seconds)  # To warm up.
            best = best_setting(server, candidates, comparison.seconds * _TRIAL_SHARE)
            entrants[case, server] = best, candidates[best]

    began, done, rounds = monotonic(), 0, rounds or comparison.rounds
    while entrants and (done < rounds if rounds else _two_more_fit(done, began, deadline)):
        step = min(2, rounds - done) if rounds else 2
        for case, server in turns(entrants, rounds=step):
            if (case, server) in entrants:
                with or_drop(case, server):
                    taken[case, server].append(entrants[case, server][1](case.seconds))
        done += step
    series = [
        Series(case.name + ending, server, setting, [each[ending] for each in taken[case, server]])
        for (case, server), (setting, _) in entrants.items()
        for ending in taken[case, server][0]
    ]
    return Result(series, failures)


def entries(comparison: Comparison, servers: Collection[str]) -> list[tuple[Case, str]]:
    return [
        (case, server)
        for case in comparison.cases
        for server in (MODELET, *case.others)
        if server in servers
    ]


def best_setting(server: str, candidates: Mapping[str, Sampler], seconds: float) -> str:
    """Those that fall behind leave early. No figure comes from here, as the winner had luck too."""
    rates: dict[str, list[float]] = defaultdict(list)
    left, deadline = list(candidates), monotonic() + seconds
    for _ in range(0, _TRIAL_ROUNDS, 2):
        if len(left) == 1 or (rates and monotonic() > deadline):
            break
        for name in turns(left, rounds=2):
            rates[name].append(candidates[name](_TRIAL_SECONDS)[""])
        means = {name: geometric_mean(rates[name]) for name in left}
        left.sort(key=means.__getitem__, reverse=True)
        left = [name for name in left if means[name] >= _CLOSE_BEHIND * means[left[0]]]
    if rates:
        tried = "; ".join(f"{name}: {number(geometric_mean(rates[name]))}" for name in candidates)
        print(f"  {server} takes {left[0]} ({tried})", flush=True)
    return left[0]


def _two_more_fit(done: int, began: float, deadline: float) -> bool:
    return done < _FEWEST_ROUNDS or monotonic() + 2 * (monotonic() - began) / done < deadline
