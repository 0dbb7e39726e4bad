"""Time each workload beside its installed peers, and print a Markdown table."""

import argparse
import importlib
import pkgutil
import sys

from . import workloads
from .harness import WORKLOADS, Workload, best_time


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def run(workload: Workload, with_peers: bool) -> bool:
    """Print a row for each peer, and say whether our results were right."""
    contest = workload.prepare()
    our_seconds, ours = best_time(contest.ours)
    start = f"| {workload.name} | {duration(our_seconds)} |"
    if not with_peers:
        print(start, flush=True)
        return True
    right = True
    for name, peer in contest.peers.items():
        try:
            seconds, theirs = peer()
        except ImportError:
            print(f"{start} {name} | not installed | | | |", flush=True)
            continue
        ratio, error = seconds / our_seconds, contest.error(ours, theirs)
        agrees = error <= contest.tolerance
        right &= agrees
        decimals = 0 if ratio >= 10 else 1 if ratio >= 2 else 2
        print(
            f"{start} {name} | {duration(seconds)} | {ratio:.{decimals}f}x "
            f"| {round(workload.target, 2):g}x{'' if ratio >= workload.target else ' **missed**'} "
            f"| {error:.1e}{'' if agrees else ' **WRONG**'} |",
            flush=True,
        )
    return right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the workloads whose names contain all of these")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    print("| workload | ours | peer | its time | ratio | target | error |\n|---|---|---|---|---|---|---|")
    chosen = [each for each in WORKLOADS if all(word in each.name for word in arguments.words)]
    verdicts = [run(each, not arguments.alone) for each in chosen]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
