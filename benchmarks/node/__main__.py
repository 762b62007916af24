import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import node
from benchmarks.errors import SetupError, VoidRun
from benchmarks.isolation import check_machine
from benchmarks.machine import describe
from benchmarks.node.hop import measure_hop
from benchmarks.node.report import format_hop, format_waking, wakes_in_time
from benchmarks.node.waking import measure_waking
from tests.e2e.harness.installation import Installation
from tests.e2e.harness.namespace import Namespace
from tests.e2e.harness.site import site
from tests.support.cluster import Cluster
from tests.support.control_plane import SERVICE_NETWORK
from tests.support.node.settings import ADDRESS


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-node", description=node.__doc__)
    parser.add_argument("--only", choices=("zero", "canary"))
    parser.add_argument(
        "--rounds", type=int, default=9, help="default: 9; the hop has twice as many"
    )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return measure(options.inside, options.only, max(1, options.rounds))

    check_machine()
    if "E2E_KUBECONFIG" in os.environ or os.geteuid() != 0:
        raise SetupError("This starts a node of its own. Run it as root, without E2E_KUBECONFIG.")
    with (
        tempfile.TemporaryDirectory(prefix="modelet-node-") as folder,
        site(Path(folder)) as installation,
    ):
        installation.ensure()
        # Only inside the node's network can a Service be called.
        cluster = installation.cluster
        route = ["ip", "route", "add", SERVICE_NETWORK, "dev", "lo", "src", ADDRESS]
        subprocess.run([*cluster.launcher, *route], check=True)
        command = [*cluster.launcher, *sys.orig_argv, f"--inside={cluster.kubeconfig}"]
        return subprocess.run(command, check=False).returncode


def measure(kubeconfig: Path, only: str | None, rounds: int) -> int:
    installation, is_met = Installation(Cluster(kubeconfig), {}), True
    print(f"\n{describe()}.", flush=True)
    if only != "canary":
        with Namespace.created(installation) as namespace:
            waking = measure_waking(namespace, rounds)
        print(f"\nThe median and range of {rounds} rounds.\n\n{format_waking(waking)}", flush=True)
        is_met = wakes_in_time(waking)
    if only != "zero":
        with Namespace.created(installation) as namespace:
            hop = measure_hop(namespace, 2 * rounds)
        print(f"\nThe median of {2 * rounds} rounds, and of their ratios, with 95% intervals.")
        print(f"\n{format_hop(hop)}")
    if not is_met:
        print("\nWaking is too slow, compared with the bare pod.", file=sys.stderr)
    return 0 if is_met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(str(error))
    except VoidRun as error:
        sys.exit(f"\nTHE RUN IS VOID.\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
