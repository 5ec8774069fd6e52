"""Adds to engines/ the files of each model in frozen_models.py that has none. It never replaces one.

PYTHONPATH=build/python:tests python tests/compatibility/freeze.py
"""

import numpy as np
import onnxruntime
from frozen_models import BEYOND_ONNXRUNTIME, ENGINES, MODELS, register_custom_operator, save_runs


def expected_outputs(model, inputs):
    if model.graph.name == BEYOND_ONNXRUNTIME.name:
        x, pixels = inputs["x"], inputs["file"][-6:].reshape(1, 2, 3)
        return {"pixels": pixels, "bits": x.view(np.int32), "products": x.cumprod(), "scaled": x * np.float32(2.5)}
    options = onnxruntime.SessionOptions()
    # Its optimizer turns products with dequantized weights into ones that also round the other operand.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((output.name for output in model.graph.output), session.run(None, inputs), strict=True))


def main():
    register_custom_operator()
    for name, frozen in MODELS.items():
        path = ENGINES / f"{name}.engine"
        if not path.exists():
            runs = [{"inputs": inputs, "outputs": expected_outputs(frozen.model, inputs)} for inputs in frozen.runs]
            save_runs(path.with_suffix(".npz"), runs)
            frozen.build("cpu").save(path)
            print(f"wrote {path}")


if __name__ == "__main__":
    main()
