"""A run from end to end: set up with the network, measure without it, and report."""

import shutil
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import chart, environments, machine, models, table
from benchmarks.errors import SetupError
from benchmarks.measure import Bench
from benchmarks.options import LATEST, Options
from benchmarks.paths import RESULTS, ROOT
from benchmarks.plan import MODELET, PEERS
from benchmarks.samples import Run

_PACKAGES = {"triton": "nvidia-pytriton"}


def set_up(options: Options) -> None:
    launches = options.launches()
    servers = {launch.server for launch in launches}
    if MODELET in servers and not options.modelet.is_file():
        raise SetupError(f"{options.modelet} does not exist. Name the command with --modelet.")
    for peer in PEERS:
        if peer in servers:
            environments.ensure_installed(peer)
    for launch in launches:
        models.ensure_built(launch.workload)


def measure(options: Options) -> Run:
    # As an exception, so that the server is stopped on the way out.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    began, versions, samples = datetime.now(UTC), _versions(options), []
    bench = Bench(options.modelet, machine.Cores.choose(), options.duration_scale)
    for sample in bench.run(options.launches(), rounds=options.rounds):
        samples.append(sample)
        print(
            f"{sample.round}/{options.rounds}  {sample.server:10} {sample.setting:15} "
            f"{sample.metric:27} {table.number(sample.value):>10}  steal {sample.steal:.0%}",
            flush=True,
        )
    run = Run(f"{began:%Y-%m-%d}", machine.describe(), versions, options.is_full, samples)
    saved = RESULTS / f"{began:%Y%m%d-%H%M%S}.json"
    run.save(saved)
    shutil.copy(saved, LATEST)
    print(f"The samples are in {saved.relative_to(ROOT)}\n")
    return run


def report(run: Run, *, extra_chart: Path | None) -> None:
    print(table.render(run))
    if extra_chart:
        chart.draw(run, extra_chart)
    if run.is_full:
        chart.draw(run, ROOT / "docs/project/benchmark.svg")
        page = ROOT / "docs/project/benchmarks.md"
        results = table.render(run, for_page=True)
        page.write_text(table.between_markers(page.read_text("utf-8"), results), "utf-8")
        print("\nWrote docs/project/benchmarks.md and docs/project/benchmark.svg")


def _versions(options: Options) -> dict[str, str]:
    """Of each server, and of the onnxruntime that they must share."""
    servers = {launch.server for launch in options.launches()}
    pythons = {MODELET: options.modelet.resolve().with_name("python")}
    pythons |= {peer: environments.peer_python(peer) for peer in PEERS}
    runtime = environments.installed_version(Path(sys.executable), "onnxruntime")
    versions = {}
    for server, python in pythons.items():
        if server not in servers:
            continue
        if not python.exists():
            raise SetupError(f"There is no {python}. Install Modelet in a virtual environment.")
        if (theirs := environments.installed_version(python, "onnxruntime")) != runtime:
            raise SetupError(f"{server} has onnxruntime {theirs}, not {runtime}. Run `make lock`.")
        package = _PACKAGES.get(server, server)
        versions[package] = environments.installed_version(python, package)
    return versions | {"onnxruntime": runtime}
