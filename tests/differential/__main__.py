"""Compares a back end with the interpreter and with onnxruntime, on seeded random models."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/test-differential", description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda, or offline to only compile the CUDA kernels")
    add("--graphs", type=int, default=1000, help="how many seeds to check (default: 1000)")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--workers", type=int, default=len(os.sched_getaffinity(0)), help="processes (default: one a processor)")
    add("--seconds", type=float, default=float("inf"), help="begin no graph after this long")
    add("--effort", type=int, default=0, help="the builds' tuning effort (default: 0)")
    add("--failures", type=Path, default=Path("build/differential"), help="where failing models are saved")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as cache:
        # These must be set before the libraries load.
        for name, value in {
            "CAMSHAFT_CACHE_DIR": cache,
            "ORT_DISABLE_TELEMETRY": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }.items():
            os.environ.setdefault(name, value)
        from differential.campaign import Settings, run_campaign

        began = time.monotonic()
        seeds = range(arguments.seed, arguments.seed + arguments.graphs)
        settings = Settings(arguments.device, arguments.failures, arguments.effort)
        report = run_campaign(seeds, settings, arguments.workers, arguments.seconds)

    for (stage, verdict), number in sorted(report.verdicts.items()):
        print(f"{number:9,} {stage}: {verdict}")
    seconds = time.monotonic() - began
    print(f"{report.graphs:,} graphs on {arguments.device} in {seconds:.0f} s: {len(report.faults)} failed")
    if report.faults:
        print(f"The failing models are in {arguments.failures}")
    return 1 if report.faults else 0


if __name__ == "__main__":
    sys.exit(main())
