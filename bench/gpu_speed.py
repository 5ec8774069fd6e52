"""Times Camshaft beside torch.compile on the GPU, and checks its accuracy. docs/gpu-speed.md gives the method.

Each workload has a process of its own. They export and compile at once, and then take turns to measure.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from gpu import report
from gpu.workers import Pipes, ask, started

BUILDS_AT_ONCE = 10


def make_contest(options: argparse.Namespace, name: str, folder: Path) -> object:
    from gpu.contest import Contest
    from workloads import WORKLOADS

    return Contest(
        name, folder, not options.eager_only, options.precision, options.without_hopper and name in WORKLOADS
    )


def measure(pipes: Pipes, speed_only: bool) -> Iterator[dict[str, Any]]:
    names = list(pipes)
    size = BUILDS_AT_ONCE if speed_only else 1
    for first in range(0, len(names), size):
        batch = {name: pipes[name] for name in names[first : first + size]}
        ask(batch, "build_among_others" if speed_only else "build_alone")
        for name, pipe in batch.items():
            yield from ask({name: pipe}, "measure")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="all 22, if none is named")
    parser.add_argument("--precision", choices=["fp16", "tf32", "fp32"], default="fp16", help="for both sides")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--speed-only", action="store_true", help="leave out the costs, and so build many at once")
    parser.add_argument("--without-hopper", action="store_true", help="also time the first twelve as on other cards")
    parser.add_argument("--json", type=Path, help="write every figure here, with each kernel's time")
    parser.add_argument("--chart", metavar="FILE.svg")
    options = parser.parse_args()
    from workloads import all_workloads

    names = options.names or all_workloads()
    results = []
    with started(names, partial(make_contest, options)) as pipes:
        for result in measure(pipes, options.speed_only):
            results.append(result)
            if options.json:
                options.json.write_text(json.dumps(results))

    if results:
        print(report.tables(results))
    if results and options.chart:
        report.draw_chart(results, options.chart)
    return 0 if len(results) == len(names) and all(map(report.counts, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
