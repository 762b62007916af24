"""A run from end to end: set up with the network, measure without it, and report."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic

from benchmarks import chart, environments, machine, models, table
from benchmarks.errors import SetupError
from benchmarks.measure import compare
from benchmarks.options import Options
from benchmarks.paths import RESULTS, ROOT, SCRATCH
from benchmarks.plan import MODELET, PEERS
from benchmarks.samplers import Stage
from benchmarks.samples import Run

_PACKAGES = {"triton": "nvidia-pytriton"}


def set_up(options: Options) -> None:
    if MODELET in options.entrants() and not options.modelet.is_file():
        raise SetupError(f"{options.modelet} does not exist. Name the command with --modelet.")
    for peer in PEERS:
        if peer in options.entrants():
            environments.ensure_installed(peer)
    models.ensure_built(*(each.workload for each in options.comparisons().values()))


def measure(options: Options) -> Path:
    """Gives the file of the samples, which is saved after each comparison."""
    began, cores = datetime.now(UTC), machine.Cores.choose()
    run = Run(f"{began:%Y-%m-%d}", machine.describe(), _versions(options), options.is_standard, {})
    if options.amend:
        run = run.on_top_of(Run.load(options.amend))
    saved = RESULTS / f"{began:%Y%m%d-%H%M%S}.json"
    print(f"The samples go to {saved}, and the servers' logs to {SCRATCH}")
    deadline = monotonic()
    for name, comparison in options.comparisons().items():
        print(f"{datetime.now(UTC):%X} {name}", flush=True)
        deadline += comparison.seconds  # What one takes over or leaves goes to the next.
        steal = machine.StealMeter(cores)
        with machine.pinned(cores.load), ExitStack() as stack:
            result = compare(
                comparison,
                Stage(options.modelet, cores, SCRATCH / name, stack).sampler,
                servers=options.servers,
                rounds=options.rounds,
                deadline=deadline,
            )
        run.results[name] = replace(result, steal=steal.read())
        run.save(saved)
    return saved


def report(saved: Path, *, extra_chart: Path | None) -> int:
    """Gives the exit status."""
    run = Run.load(saved)
    print(f"\n{table.for_terminal(run)}")
    if extra_chart:
        chart.draw(run, extra_chart)
    if run.is_standard and not run.lacking():
        chart.draw(run, ROOT / "docs/project/benchmark.svg")
        table.rewrite(ROOT / "docs/project/benchmarks.md", table.for_page(run))
        table.rewrite(ROOT / "README.md", table.headline(run))
        print("\nWrote README.md, docs/project/benchmarks.md and docs/project/benchmark.svg")
    failures = [failure for result in run.results.values() for failure in result.failures]
    for failure in failures:
        print(f"\nFAILED: {failure}")
    if run.is_standard and run.lacking():
        flags = f"--amend {saved} --only {','.join(run.lacking())}"
        print(f'\nTo complete and publish this run: make bench BENCH_FLAGS="{flags}"')
    return int(bool(failures))


def _versions(options: Options) -> dict[str, str]:
    """Of each server, and of the onnxruntime that they must share."""
    pythons = {MODELET: options.modelet.resolve().with_name("python")}
    pythons |= {peer: environments.peer_python(peer) for peer in PEERS}
    runtime = environments.installed_version(Path(sys.executable), "onnxruntime")
    versions = {}
    for server, python in pythons.items():
        if server not in options.entrants():
            continue
        if not python.exists():
            raise SetupError(f"There is no {python}. Install Modelet in a virtual environment.")
        if (theirs := environments.installed_version(python, "onnxruntime")) != runtime:
            raise SetupError(f"{server} has onnxruntime {theirs}, not {runtime}. Run `make lock`.")
        package = _PACKAGES.get(server, server)
        versions[package] = environments.installed_version(python, package)
    return versions | {"onnxruntime": runtime}
