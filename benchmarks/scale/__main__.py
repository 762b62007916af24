import argparse
import sys

from benchmarks.errors import VoidRun
from benchmarks.machine import describe
from benchmarks.scale.measure import time_kubectl, time_operator, try_operator
from benchmarks.scale.report import Results, format_large, format_report, shortfalls
from benchmarks.scale.site import site


def main() -> list[str]:
    """Gives a sentence for each figure that is outside its bounds."""
    parser = argparse.ArgumentParser(prog="make scale", description=__doc__)
    parser.add_argument("--services", type=int, default=1000, help="default: 1000, at least 100")
    parser.add_argument(
        "--large",
        type=int,
        default=5000,
        help="a second number of services, whose figures have no bounds; default: 5000, 0 for none",
    )
    options = parser.parse_args()
    count = max(100, options.services)

    # Each timing has a new control plane, so that none pays for another's objects.
    with site(count // 10) as place:
        kubectl_tenth = time_kubectl(place)
    with site(count // 10) as place:
        operator_tenth = time_operator(place)
    with site(count) as place:
        kubectl = time_kubectl(place)
    with site(count) as place:
        operator = time_operator(place)
        conduct = try_operator(place, repeats=3)

    results = Results(count, kubectl_tenth, operator_tenth, kubectl, operator, conduct)
    print(f"\n{describe()}\n\n{format_report(results)}", flush=True)
    if options.large:
        with site(large := max(100, options.large)) as place:
            creation = time_operator(place)
            print(f"\n{format_large(large, creation, try_operator(place, repeats=1))}")
    return shortfalls(results)


if __name__ == "__main__":
    try:
        sys.exit("".join(f"\n{each}" for each in main()) or 0)
    except VoidRun as error:
        sys.exit(f"\nTHE RUN IS VOID.\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
