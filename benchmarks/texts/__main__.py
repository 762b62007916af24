import argparse
import sys
from pathlib import Path

from benchmarks import environments, isolation, machine, texts
from benchmarks.errors import exit_with
from benchmarks.paths import ROOT
from benchmarks.texts.measure import measure
from benchmarks.texts.report import lead, render
from benchmarks.texts.servers import MODELET
from benchmarks.texts.workloads import EMBEDDING, WORKLOADS

_PEERS = {"infinity": "infinity-emb", "sentence-transformers": "sentence-transformers"}
_TARGET = 1.5


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-text", description=texts.__doc__)
    parser.add_argument("--only", choices=[each.name for each in WORKLOADS])
    parser.add_argument("--rounds", type=int, default=20, help="default: 20")
    parser.add_argument("--modelet", type=Path, default=ROOT / ".venv/bin/modelet")
    options = parser.parse_args()
    workloads = [each for each in WORKLOADS if options.only in (None, each.name)]

    def set_up() -> None:
        for peer in _PEERS:
            environments.ensure_installed(peer)
        for workload in workloads:
            workload.download()
        if EMBEDDING in workloads:
            EMBEDDING.export()

    isolation.enter(set_up)
    modelet, rounds = options.modelet.absolute(), max(1, options.rounds)
    results = {each.title: measure(each, modelet=modelet, rounds=rounds) for each in workloads}
    versions = (
        f"{package} {environments.installed_version(environments.peer_python(peer), package)}"
        for peer, package in _PEERS.items()
    )
    print(f"\n{render(results)}\n\n{machine.describe()}. {', '.join(versions)}.")
    least = min(lead(r, key).median for r in results.values() for key in r if key[0] != MODELET)
    if least < _TARGET:
        print(f"\nThe least lead is {least:.2f}x, and the target {_TARGET}x.", file=sys.stderr)
    return int(least < _TARGET)


if __name__ == "__main__":
    exit_with(main)
