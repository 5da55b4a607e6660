"""Causes real faults in a small shop, and records what Prometheus and the logs show of them."""

import argparse
import importlib.util
import os
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from kinds import KINDS, Kind
from recording import record
from shop import Extra, programs_needed
from stack import LabError, find_program, stopping

MODULES = ("prometheus_client", "psycopg", "psycopg_pool", "pymysql", "redis")


def obstacles(kinds: list[Kind]) -> list[str]:
    needed = programs_needed({extra for kind in kinds for extra in kind.extras})
    found = [f"{name} is missing: apt-get install {needed[name]}" for name in needed if not find_program(name)]
    if missing := [name for name in MODULES if not importlib.util.find_spec(name)]:
        found.append(f"Python lacks {', '.join(missing)}: pip install -r {Path(__file__).parent}/requirements.txt")
    if os.geteuid() != 0:
        found += [f"{kind.name} needs root, to mount a volume" for kind in kinds if Extra.VOLUME in kind.extras]
    return found


def plan_waves(kinds: list[Kind], jobs: int) -> list[list[Kind]]:
    """Groups the kinds that run side by side. A wave has at most one that loads the host, as its last."""
    loud = [kind for kind in kinds if kind.loads_host]
    quiet = [kind for kind in kinds if not kind.loads_host]
    waves = []
    while loud or quiet:
        room = jobs - len(loud[:1])
        waves.append(quiet[:room] + loud[:1])
        quiet, loud = quiet[room:], loud[1:]
    return waves


def attempt(kind: Kind, output: Path, neighbours: list[Future[bool]]) -> bool:
    try:
        seconds = record(kind, output / "lab" / kind.name, lambda: all(each.done() for each in neighbours))
    except (LabError, OSError) as error:
        print(f"{kind.name}: FAILED: {error}", file=sys.stderr, flush=True)
        return False
    print(f"{kind.name}: {kind.pages.name} fired {seconds:.0f} s after the fault", flush=True)
    return True


def record_wave(wave: list[Kind], output: Path) -> list[str]:
    """Returns the kinds that failed. One that loads the host holds its fault back until the others are done."""
    attempts: list[Future[bool]] = []
    with ThreadPoolExecutor(len(wave)) as pool:
        for kind in wave:
            attempts.append(pool.submit(attempt, kind, output, attempts.copy()))
    return [kind.name for kind, each in zip(wave, attempts, strict=True) if not each.result()]


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, metavar="OUTPUT_FOLDER", help="gets lab/KIND/ for each kind")
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="all kinds by default")
    parser.add_argument("--list", action="store_true", help="list the kinds and exit")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="stacks to run side by side")
    arguments = parser.parse_intermixed_args()
    if arguments.list:
        print("\n".join(f"{kind.name:22}{kind.fault}" for kind in KINDS.values()))
        return 0
    if arguments.output is None:
        parser.error("OUTPUT_FOLDER is required")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if unknown := [name for name in arguments.kinds if name not in KINDS]:
        parser.error(f"no such kind: {', '.join(unknown)} (see --list)")
    kinds = [KINDS[name] for name in dict.fromkeys(arguments.kinds or KINDS)]
    if found := obstacles(kinds):
        return "\n".join(found)

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: stopping.set())
    failed = []
    for wave in plan_waves(kinds, arguments.jobs):
        failed += record_wave(wave, arguments.output)
        if stopping.is_set():
            return 130
    return f"Not recorded: {' '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
