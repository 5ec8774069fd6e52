"""Exports PyTorch models to ONNX, with every size dynamic. The torchvision detectors need no network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

DYNAMIC = torch.export.Dim.DYNAMIC


class Call(nn.Module):
    """A model behind a function of plain tensors."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.function(self.model, *tensors)


def export(call: Call, path: Path, inputs: dict[str, tuple[torch.Tensor, Sequence[int]]], outputs: list[str]) -> None:
    """Through torch.export. Each input has an example and a list of its dynamic axes."""
    torch.onnx.export(
        call.eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(tuple(dict.fromkeys(axes, DYNAMIC) for _, axes in inputs.values()),),
        external_data=False,
        verbose=False,
    )


def distilgpt2(path: Path) -> None:
    from transformers import AutoModelForCausalLM, DynamicCache

    def step(model: nn.Module, tokens: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(input_ids=tokens, attention_mask=mask, past_key_values=cache, use_cache=True).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    parts = [f"{part}_{layer}" for layer in range(6) for part in "kv"]
    inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.int64), [0, 1]),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), [0, 1]),
        **{f"past_{part}": (torch.zeros(2, 12, 5, 64), [0, 2]) for part in parts},
    }
    call = Call(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), step)
    export(call, path, inputs, ["logits", *(f"present_{part}" for part in parts)])


def load_whisper() -> nn.Module:
    from transformers import WhisperForConditionalGeneration

    return WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder(path: Path) -> None:
    call = Call(load_whisper().model.encoder, lambda model, features: model(features).last_hidden_state)
    export(call, path, {"features": (torch.zeros(2, 80, 3000), [0])}, ["audio"])


def whisper_decoder(path: Path) -> None:
    def decode(model: nn.Module, tokens: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        return model(decoder_input_ids=tokens, encoder_outputs=(audio,), use_cache=False).logits

    inputs = {"input_ids": (torch.ones(2, 5, dtype=torch.int64), [0, 1]), "audio": (torch.zeros(2, 1500, 384), [0])}
    export(Call(load_whisper(), decode), path, inputs, ["logits"])


def detr(path: Path) -> None:
    from transformers import DetrForObjectDetection

    def detect(model: nn.Module, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = model(pixel_values=pixels)
        return found.logits, found.pred_boxes

    call = Call(DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), detect)
    export(call, path, {"pixels": (torch.zeros(2, 3, 256, 320), [0, 2, 3])}, ["logits", "boxes"])


def untrained_detector(make: Callable[..., nn.Module], **settings: Any) -> nn.Module:
    """With batch statistics as training would leave them, without which activations grow until all scores tie."""
    torch.manual_seed(0)
    model = make(weights=None, weights_backbone=None, min_size=256, max_size=384, **settings)
    for name, module in model.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            nn.init.constant_(module.weight, 0.2 if name.endswith("bn3") else 1)
    with torch.no_grad():
        model.backbone.train()(model.eval().transform([torch.rand(3, 256, 256)])[0].tensors)
    return model.eval()


def trace_detector(model: nn.Module, path: Path, outputs: list[str]) -> None:
    """Through the TorchScript exporter, since torch.export cannot follow the post-processing."""
    torch.onnx.export(
        Call(model, lambda model, image: [model([image])[0][name] for name in outputs]).eval(),
        (torch.rand(3, 240, 320),),
        path,
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={"image": {1: "height", 2: "width"}, **{name: {0: "detections"} for name in outputs}},
        opset_version=17,
        dynamo=False,
    )


def fcos(path: Path) -> None:
    model = untrained_detector(torchvision.models.detection.fcos_resnet50_fpn, score_thresh=0.2)
    nn.init.normal_(model.head.classification_head.cls_logits.weight, std=0.03)
    nn.init.constant_(model.head.regression_head.bbox_reg.bias, 2)
    trace_detector(model, path, ["boxes", "labels", "scores"])


def mask_rcnn(path: Path) -> None:
    model = untrained_detector(
        torchvision.models.detection.maskrcnn_resnet50_fpn,
        rpn_post_nms_top_n_test=200,
        box_score_thresh=0.05,
        box_detections_per_img=30,
    )
    nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=1.5)
    trace_detector(model, path, ["boxes", "labels", "scores", "masks"])
