"""Times Mask R-CNN, detectors' own operators and a GRU beside PyTorch and torchvision, for docs/operator-speed.md."""

import argparse
import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from gpu.report import markdown
from gpu.timing import Step, as_graph, wall_time_ms
from operator_cases.case import Case, Weight, floats, integers, weights
from operator_cases.windows import boxes, suppress, yolo_candidates
from torchvision import ops

import camshaft

Contest = tuple[camshaft.Engine, list[torch.Tensor], Step]


def build_exported(module: torch.nn.Module, example: Any) -> camshaft.Engine:
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(module, (example,), Path(folder, "model.onnx"), dynamo=False, opset_version=17)
        return camshaft.build(Path(folder, "model.onnx"), device="cuda", precision="fp16", check_overflow=False)


def mask_rcnn() -> Contest:
    """With random weights, this threshold lets the most boxes, 100, through."""
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, box_score_thresh=0.012
    )
    picture = torch.rand(3, 800, 1088)
    engine = build_exported(model.eval(), [picture])
    pictures = [picture.cuda()]
    eager = torch.autocast("cuda")(model.cuda())
    return engine, pictures, lambda: eager(pictures)


def gru() -> Contest:
    layers, steps = torch.nn.GRU(256, 256, 2).eval(), torch.randn(200, 1, 256)
    engine = build_exported(layers, steps)
    halves = steps.cuda().half()
    layers.cuda().half().flatten_parameters()
    return engine, [steps.cuda()], as_graph(lambda: layers(halves))


def operator(nodes: str, inputs: list[Any], in_torch: Callable[..., Any], outputs: int = 1) -> Contest:
    engine = camshaft.build(Case("", nodes, list, None, outputs).model(inputs), device="cuda")  # type: ignore[arg-type]
    tensors = [torch.from_numpy(x.array if isinstance(x, Weight) else x).cuda() for x in inputs]
    return (
        engine,
        [t for t, x in zip(tensors, inputs, strict=True) if isinstance(x, np.ndarray)],
        lambda: in_torch(*tensors),
    )


def efficient_nms() -> Contest:
    corners, scores, *_ = yolo_candidates(8)
    nodes = "EfficientNMS_TRT<score_threshold=0.25, iou_threshold=0.45, max_output_boxes=100>"
    return operator(
        nodes, [corners, np.ascontiguousarray(np.swapaxes(scores, 1, 2))], lambda a, b: suppress(a, b.mT), 4
    )  # type: ignore[arg-type]


CONTESTS: dict[str, Callable[[], Contest]] = {
    "Mask R-CNN": mask_rcnn,
    "GRU": gru,
    "NonMaxSuppression": lambda: operator("NonMaxSuppression", yolo_candidates(8), suppress),
    "EfficientNMS_TRT": efficient_nms,
    "RoiAlign": lambda: operator(
        "RoiAlign<output_height=7, output_width=7>",
        [floats(1, 256, 100, 168), boxes(1000, side=100, largest=60), integers(1, 1000)],
        lambda x, corners, _: ops.roi_align(x, [corners], 7, aligned=True),
    ),
    "DeformConv": lambda: operator(
        "DeformConv<pads=[1,1,1,1]>",
        [floats(1, 256, 100, 168), weights(256, 256, 3, 3), floats(1, 18, 100, 168)],
        lambda x, w, offsets: ops.deform_conv2d(x, offsets, w, padding=1),
    ),
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CONTESTS))
    parser.add_argument("--profile", action="store_true", help="list each engine's slowest steps")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    rows = []
    for name in options.names:
        engine, inputs, peer = CONTESTS[name]()
        own_ms = statistics.median(wall_time_ms(engine.run, inputs) for _ in range(40))
        peer_ms = statistics.median(wall_time_ms(peer) for _ in range(40))
        rows.append([name, f"{own_ms:.3f}", f"{peer_ms:.3f}", f"{peer_ms / own_ms:.1f}"])
        if options.profile:
            for step in sorted(engine.profile(inputs, repeats=1), key=lambda step: -step.milliseconds)[:30]:
                print(
                    f"{step.milliseconds:8.3f} ms {step.calls:4}x",
                    step.operation[:70],
                    step.results[:50],
                    step.tactic[:20],
                )
    print(markdown(["Work", "Camshaft, ms", "PyTorch, ms", "Speed-up"], rows))
    print(torch.cuda.get_device_name())


if __name__ == "__main__":
    main()
