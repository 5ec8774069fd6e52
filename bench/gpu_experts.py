"""Times a mixture-of-experts layer in fp16 beside an expert-by-expert loop in PyTorch, for docs/decoders.md."""

import statistics
import tempfile
from pathlib import Path

import torch
from gpu.report import markdown
from gpu.timing import relative_l2, wall_time_ms
from torch import Tensor, nn
from torch.nn import functional as F

import camshaft

# Experts, those that a token takes, the width, and an expert's hidden width.
LAYERS = {"OLMoE": (64, 8, 2048, 1024), "Mixtral, at half width": (8, 2, 2048, 7168)}
TOKENS = (1, 64, 4096)


class Experts(nn.Module):
    def __init__(self, count: int, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("gate_up", torch.randn(count, 2 * hidden, width, device="cuda").div(width**0.5).half())
        self.register_buffer("down", torch.randn(count, width, hidden, device="cuda").div(hidden**0.5).half())

    def forward(self, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
        """As transformers exports it: each token gathers its experts' weights."""
        rows = x.repeat_interleave(chosen.shape[1], 0)
        gate, up = torch.bmm(self.gate_up[chosen.flatten()], rows[..., None])[..., 0].chunk(2, -1)
        results = torch.bmm(self.down[chosen.flatten()], (F.silu(gate) * up)[..., None])
        return (results.view(*chosen.shape, -1) * shares[..., None]).sum(1)

    def in_turn(self, x: Tensor, chosen: Tensor, shares: Tensor) -> Tensor:
        total = torch.zeros_like(x)
        for expert in chosen.unique().tolist():
            token, rank = torch.where(chosen == expert)
            gate, up = F.linear(x[token], self.gate_up[expert]).chunk(2, -1)
            total.index_add_(0, token, F.linear(F.silu(gate) * up, self.down[expert]) * shares[token, rank, None])
        return total


def routed_tokens(tokens: int, count: int, taken: int, width: int) -> tuple[Tensor, ...]:
    scores, chosen = torch.randn(tokens, count, device="cuda").topk(taken)
    return torch.randn(tokens, width, device="cuda").half(), chosen, scores.softmax(1).half()


@torch.no_grad()
def main() -> None:
    rows = []
    for name, (count, taken, width, hidden) in LAYERS.items():
        layer = Experts(count, width, hidden).eval()
        with tempfile.TemporaryDirectory() as folder:
            path, shapes = Path(folder, "model.onnx"), [{0: "tokens"}] * 3
            torch.onnx.export(layer, routed_tokens(3, count, taken, width), path, dynamic_shapes=shapes, verbose=False)
            engine = camshaft.build(path, device="cuda", precision="fp16", check_overflow=False)
        weight_bytes = engine.peak_memory_bytes()
        for tokens in TOKENS:
            inputs = routed_tokens(tokens, count, taken, width)
            error = relative_l2(engine.run(inputs).values(), layer.in_turn(*inputs).float())
            own = statistics.median(wall_time_ms(engine.run, inputs) for _ in range(20))
            peer = statistics.median(wall_time_ms(layer.in_turn, *inputs) for _ in range(20))
            working_mib = (engine.peak_memory_bytes() - weight_bytes) / 2**20
            rows.append([name, f"{tokens:,}", f"{own:.3f}", f"{peer:.3f}", f"{working_mib:.0f}", f"{error:.0e}"])
    print(markdown(["Layer", "Tokens", "Camshaft, ms", "Loop, ms", "Working memory, MiB", "Difference"], rows))
    print(torch.cuda.get_device_name())


if __name__ == "__main__":
    main()
