"""The CPU's threads and memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from backends.operator_cases.case import case, weight
from backends.test_cpu import CASES, build, conv


def test_runs_at_once_do_not_disturb_each_other():
    row = CASES["Winograd convolution"][0]
    engine = build(row, threads=2)
    feeds = [row.feeds(row.sizes[seed % 2], seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(engine.run, feeds))
    for given, got in zip(feeds, outputs, strict=True):
        np.testing.assert_array_equal(got["y"], engine.run(given)["y"])


IN_NEW_PROCESS = """
import os, signal, sys, camshaft, numpy as np
count_threads = lambda: len(os.listdir("/proc/self/task"))
engine = camshaft.load(sys.argv[1], device="cpu", threads=int(sys.argv[2]))
feeds = {"x": np.ones((1, 64, 40, 40), np.float32)}
before = count_threads()
expected = engine.run(feeds)["y"]
print(count_threads() - before)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(not np.array_equal(engine.run(feeds)["y"], expected))
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_starts_only_the_threads_allowed_and_survives_a_fork(threads, tmp_path):
    row = conv(
        "ours_then_onednn", "1,64,40,40", "64,64,3,3", tail="y = Conv<group=4>(c, v)", v=weight("f32[64,16,3,3]")
    )
    build(row, 1).save(tmp_path / "model.engine")
    command = [sys.executable, "-c", IN_NEW_PROCESS, tmp_path / "model.engine", str(threads)]
    assert int(subprocess.check_output(command)) == threads - 1


PEAK_GROWTH_IN_NEW_PROCESS = """
import re, sys, camshaft, numpy as np
peak_kib = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak_kib()
camshaft.load(sys.argv[1], device="cpu").run({"index": np.array([7])})
print((peak_kib() - before) << 10)
"""


def test_rows_that_no_run_looks_up_take_no_memory(tmp_path):
    row = case("lookup", "y = Gather(table, index)", table=weight("f32[32768,1024]"), index="i64[1]")
    engine_file = tmp_path / "model.engine"
    build(row, 1).save(engine_file)
    one_processor = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]  # Each checks a part of the file.
    growth = subprocess.check_output([*one_processor, sys.executable, "-c", PEAK_GROWTH_IN_NEW_PROCESS, engine_file])
    assert int(growth) < engine_file.stat().st_size / 2
