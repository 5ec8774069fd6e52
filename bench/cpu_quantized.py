"""Times Camshaft and onnxruntime on quantized files, as cpu.py does on float ones, for docs/quantization.md.

`python cpu_quantized.py DIR [NAME...]` reads the models that quantized_workloads.py wrote to DIR.
"""

import statistics

from cpu import compare_all, parse_options, print_setting, print_table


def main() -> None:
    options = parse_options(__doc__)
    models = compare_all(options, ("camshaft", "onnxruntime"))
    print_setting(models, options.threads)
    rows = [
        [
            name,
            *(f"{result.run_ms:.2f}" for result in model.results.values()),
            f"{model.speed_up('onnxruntime'):.2f}",
            " / ".join(f"{result.peak_mib:.0f}" for result in model.results.values()),
            f"{model.error:.0e}",
        ]
        for name, model in models.items()
    ]
    mean = statistics.geometric_mean(model.speed_up("onnxruntime") for model in models.values())
    rows.append(["Geometric mean", "", "", f"**{mean:.2f}**", "", ""])
    print_table(["Model", "Camshaft, ms", "onnxruntime, ms", "Speed-up", "Peak memory, MiB", "Difference"], rows)


if __name__ == "__main__":
    main()
