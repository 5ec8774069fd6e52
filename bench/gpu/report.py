"""The GPU benchmark's results, as Markdown tables and a chart."""

import statistics
from typing import Any

Results = list[dict[str, Any]]

# A large 16-bit matrix product on random data, on an H100 or H200.
PEAK_TFLOPS = 798
# What an fp32 engine may differ by from PyTorch in fp32.
FP32_ERROR = 1e-4


def speed_up(row: dict[str, Any], engine: str = "camshaft") -> float:
    return float(row.get("peer_ms", row["eager_ms"]) / row[f"{engine}_ms"])


def counts(row: dict[str, Any]) -> bool:
    """The accuracy rule."""
    allowed = FP32_ERROR if row["precision"] == "fp32" else 2 * row["peer_error"]
    errors = (row["error"], row.get("without_hopper_error", 0))
    return bool(row["fp32_error"] < FP32_ERROR and all(error <= allowed for error in errors))


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(cells) + " |" for cells in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    )


def without_hopper(results: Results) -> list[str]:
    """A table, if any workload was timed so."""
    ratios = [(row, speed_up(row, "without_hopper")) for row in results if "without_hopper_ms" in row]
    if not ratios:
        return []
    rows = [[row["workload"], f"{row['without_hopper_ms']:.3f}", f"{ratio:.2f}"] for row, ratio in ratios]
    rows.append(["Geometric mean", "", f"{statistics.geometric_mean(ratio for _, ratio in ratios):.2f}"])
    return [markdown(["Workload", "Without Hopper, ms", "Speed-up"], rows)]


def tables(results: Results) -> str:
    speed, cost = [], []
    for row in results:
        floor_ms = row["gflop"] / PEAK_TFLOPS
        times = [f"{row[key]:.3f}" if key in row else "" for key in ("eager_ms", "peer_ms", "camshaft_ms")]
        errors = [f"{row[key]:.1e}" if key in row else "" for key in ("peer_error", "error", "fp32_error")]
        verdict = f"**{speed_up(row):.2f}**" if counts(row) else "inaccurate"
        speed.append([row["workload"], *times, verdict, f"{row['camshaft_ms'] / floor_ms:.1f}", *errors])
        if "build_s" not in row:
            continue
        cost.append([
            row["workload"], f"{row['build_s']:.1f}", f"{row['run_s'] - row['start_cuda_s']:.2f}",
            str(round(row["fresh_us"])), f"{row['host_us']:.0f}", f"{row['memory_mib']:.0f}",
        ])  # fmt: skip
    speed_header = ["Workload", "Eager, ms", "Peer, ms", "Camshaft, ms", "Speed-up", "Time / floor"]
    speed_header += ["Peer's error", "Error", "fp32 error"]
    cost_header = ["Workload", "Build, s", "First result, s", "Fresh tensors, µs", "Host, µs", "GPU memory, MiB"]
    mean = statistics.geometric_mean(map(speed_up, results))
    summary = f"{results[0]['card']}: geometric-mean speed-up {mean:.2f}, least {min(map(speed_up, results)):.2f}"
    costs = [markdown(cost_header, cost)] if cost else []
    return "\n\n".join([markdown(speed_header, speed), *without_hopper(results), *costs, summary])


def draw_chart(results: Results, path: str) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "camshaft"}
    from matplotlib import pyplot

    rows = sorted(results, key=speed_up)
    figure, axes = pyplot.subplots(figsize=(7, 1 + len(rows) / 4), layout="constrained")
    bars = axes.barh([row["workload"] for row in rows], [speed_up(row) for row in rows], color="#3b6ea5")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle="--")
    axes.set_xlabel(f"Speed-up over torch.compile, fp16, {rows[0]['card']}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
