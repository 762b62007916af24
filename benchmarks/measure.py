"""One comparison: a trial of each peer's settings, and then rounds in which all take turns."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from operator import lt
from statistics import geometric_mean, median
from subprocess import SubprocessError
from time import monotonic

from benchmarks.errors import VoidRun
from benchmarks.paired import number, turns
from benchmarks.plan import MODELET, PEERS, Case, Comparison, Launch, Measure, settings
from benchmarks.samples import Result, Sampler, Series

_FEWEST_ROUNDS = 6  # That give an interval.
_TRIAL_SECONDS = 0.2
_TRIAL_SHARE = 0.08  # Of the comparison's time, for each peer.
# How near to the leader a setting must be to stay in a trial, after each two rounds.
_NEAR_ENOUGH = (0.6, 0.8, 0.9, 1)

_Entry = tuple[Case, str]  # With a server.
_Taken = dict[_Entry, list[dict[str, float]]]


def compare(
    comparison: Comparison,
    sampler_of: Callable[[Launch, Case], Sampler],
    *,
    servers: Collection[str],
    rounds: int,
    deadline: float,
) -> Result:
    """With no `rounds`, as many as fit. One that fails loses its samples, and the rest go on."""
    samplers: dict[_Entry, Sampler] = {}
    chosen: dict[_Entry, str] = {}
    taken: _Taken = {}
    failures = []

    @contextmanager
    def or_drop(case: Case, server: str) -> Iterator[None]:
        try:
            yield
        except (VoidRun, OSError, SubprocessError) as error:
            failures.append(f"{server} on {case.name}: {error}")
            print(f"  {failures[-1]}", flush=True)
            taken.pop((case, server), None)

    for entry in entries(comparison, servers):
        case, server = entry
        with or_drop(case, server):
            candidates = {}
            for setting in settings(server, case, comparison.workload):
                launch = Launch(server, setting, comparison.workload, case.cores)
                candidates[setting.name] = sampler_of(launch, case)
                candidates[setting.name](case.seconds)  # To warm up.
            chosen[entry] = best_setting(server, candidates, comparison.seconds * _TRIAL_SHARE)
            samplers[entry], taken[entry] = candidates[chosen[entry]], []

    done, rounds = 0, rounds or comparison.rounds
    while any(entry in taken for entry in samplers):
        began, step = monotonic(), min(2, rounds - done) if rounds else 2
        for entry in turns(samplers, rounds=step):
            if entry in taken:
                with or_drop(*entry):
                    taken[entry].append(samplers[entry](entry[0].seconds))
        done += step
        if done >= (rounds or _FEWEST_ROUNDS) and (rounds or not _fits_again(began, deadline)):
            break
        if done == _FEWEST_ROUNDS:
            samplers = {entry: samplers[entry] for entry in _undecided(comparison, taken)}
    series = [
        Series(case.name + ending, server, chosen[case, server], [each[ending] for each in samples])
        for (case, server), samples in taken.items()
        for ending in samples[0]
    ]
    return Result(series, failures)


def entries(comparison: Comparison, servers: Collection[str]) -> list[_Entry]:
    return [
        (case, server)
        for case in comparison.cases
        for server in (MODELET, *case.others)
        if server in servers
    ]


def best_setting(server: str, candidates: Mapping[str, Sampler], seconds: float) -> str:
    """Those that fall behind leave early. No figure comes from here, as the winner had luck too."""
    left, deadline = list(candidates), monotonic() + seconds
    if len(left) == 1:
        return left[0]
    rates = defaultdict(list)
    for share in _NEAR_ENOUGH:
        began = monotonic()
        for name in turns(left, rounds=2):
            rates[name].append(candidates[name](_TRIAL_SECONDS)[""])
        means = {name: geometric_mean(rates[name]) for name in left}
        left.sort(key=means.__getitem__, reverse=True)
        left = [name for name in left if means[name] >= share * means[left[0]]]
        if len(left) == 1 or not _fits_again(began, deadline):
            break
    tried = "; ".join(f"{name}: {number(geometric_mean(rates[name]))}" for name in candidates)
    print(f"  {server} takes {left[0]} ({tried})", flush=True)
    return left[0]


def _undecided(comparison: Comparison, taken: _Taken) -> list[_Entry]:
    """The time that is left goes to the main case, less the peers that another always beat."""
    rates = {
        (case, server): [each[""] for each in samples]
        for (case, server), samples in taken.items()
        if case.measure is Measure.RATE
    }
    peers = {entry: own for entry, own in rates.items() if entry[1] in PEERS}
    best = max(peers.values(), key=median, default=[])
    decided = [entry for entry, own in peers.items() if all(map(lt, own, best))]
    decided += [entry for entry in rates if entry[0] != comparison.cases[0]]
    return [entry for entry in taken if entry not in decided]


def _fits_again(began: float, deadline: float) -> bool:
    return 2 * monotonic() - began < deadline
