"""Re-indexing, gathers and scatters, selections, sequences and loops."""

import numpy as np
import torch
from torch.nn import functional as F

from .case import Case, Weight, flags, floats, generator, integers, ints, on_images, on_rows, scalar

PADS = ints(0, 0, 3, 3, 0, 0, 3, 3)
SCAN = """y0, y1 = Scan<num_scan_inputs=1, body=step (float[256] h, float[256] x) => (float[256] next, float[256] out) {
              mixed = MatMul(h, x2)  sum = Add(mixed, x)  next = Tanh(sum)  out = Identity(next) }>(x0, x1)"""
LOOP = """y0 = Loop<body=step (int64 i, bool go, float[64, 64] h) => (bool again, float[64, 64] next) {
              again = Identity(go)  mixed = MatMul(h, x2)  next = Tanh(mixed) }>(x0, "", x1)"""
APPEND = """empty = SequenceEmpty()
            all = Loop<body=step (int64 i, bool go, seq(float) parts) => (bool again, seq(float) more) {
                again = Identity(go)  part = Gather(x1, i)  more = SequenceInsert(parts, part) }>(x0, "", empty)
            y0 = ConcatFromSequence<axis=0>(all)"""
GROW = """y0 = Loop<body=step (int64 i, bool go, float[n, 64, 64] rows) => (bool again, float[m, 64, 64] more) {
              again = Identity(go)  at = Unsqueeze(i, x3)  part = Gather(x1, at)  more = Concat<axis=0>(rows, part)
          }>(x0, "", x2)"""
MAP = """parts = SplitToSequence(x0)
         mapped = SequenceMap<body=each (float[1, 2000] x) => (float[1, 2000] y) { y = Relu(x) }>(parts)
         y0 = ConcatFromSequence<axis=0>(mapped)"""


def scan(state: torch.Tensor, steps: torch.Tensor, matrix: torch.Tensor) -> list[torch.Tensor]:
    results = torch.stack([state := torch.tanh(state @ matrix + x) for x in steps])
    return [state, results]


def loop(trips: torch.Tensor, state: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    for _ in range(int(trips)):
        state = torch.tanh(state @ matrix)
    return state


def grow(_: torch.Tensor, parts: torch.Tensor, rows: torch.Tensor, __: torch.Tensor) -> torch.Tensor:
    for part in parts:
        rows = torch.cat([rows, part[None]])
    return rows


def shuffled(*shape: int) -> np.ndarray:
    return np.argsort(generator().random(shape))


CASES = [
    *on_images("Transpose to channels-last", "Transpose<perm=[0,2,3,1]>", lambda x: x.permute(0, 2, 3, 1).contiguous()),
    *on_images("Transpose pixels", "Transpose<perm=[0,1,3,2]>", lambda x: x.mT.contiguous()),
    *on_rows("Transpose", "Transpose", lambda x: x.T.contiguous()),
    *on_images("Flatten", "Flatten", lambda x: x.flatten(1).clone(), channels=[3]),
    *on_images("Pad", "Pad", lambda x, _: F.pad(x, [3] * 4), lambda _: [PADS]),
    *on_images("Pad reflect", 'Pad<mode="reflect">', lambda x, _: F.pad(x, [3] * 4, "reflect"), lambda _: [PADS]),
    *on_images("Pad edge", 'Pad<mode="edge">', lambda x, _: F.pad(x, [3] * 4, "replicate"), lambda _: [PADS]),
    *on_images("Pad wrap", 'Pad<mode="wrap">', lambda x, _: F.pad(x, [3] * 4, "circular"), lambda _: [PADS]),
    *on_images(
        "Slice strided",
        "Slice",
        lambda x, *_: x[..., 1::2, 1::2].contiguous(),
        lambda _: [ints(1, 1), ints(999, 999), ints(2, 3), ints(2, 2)],
    ),
    *on_rows("Slice reversed", "Slice", lambda x, *_: x.flip(1), ints(-1), ints(-(10**9)), ints(1), ints(-1)),
    *on_rows("Tile", "Tile", lambda x, _: x.repeat(1, 3), ints(1, 3)),
    *on_rows("Split", "Split<axis=1, num_outputs=5>", lambda x: [p.contiguous() for p in x.chunk(5, 1)], outputs=5),
    *on_rows("Trilu", "Trilu", torch.triu),
    *on_images("SpaceToDepth", "SpaceToDepth<blocksize=2>", lambda x: F.pixel_unshuffle(x, 2), is_compared=False),
    *on_images(
        "DepthToSpace", 'DepthToSpace<blocksize=2, mode="CRD">', lambda x: F.pixel_shuffle(x, 2), channels=[256]
    ),
    Case(
        "DepthToSpace c=12",
        'DepthToSpace<blocksize=2, mode="CRD">',
        lambda n: [floats(n, 12, 128, 128)],
        lambda x: F.pixel_shuffle(x, 2),
    ),
    *on_images("CenterCropPad", "CenterCropPad<axes=[2,3]>", None, lambda _: [ints(20, 240)]),
    Case("Expand", "Expand", lambda n: [floats(n * 500, 1), ints(1, 400)], lambda x, _: x.expand(-1, 400).clone()),
    Case("Concat of 2", "Concat<axis=1>", lambda n: [floats(n, 128, 28, 28)] * 2, lambda *x: torch.cat(x, 1)),
    Case("Concat of columns", "Concat<axis=1>", lambda n: [floats(n * 50_000, 1)] * 4, lambda *x: torch.cat(x, 1)),
    Case("Concat of 1,000", "Concat<axis=1>", lambda n: [floats(n * 4, 50)] * 1000, lambda *x: torch.cat(x, 1)),
    Case(
        "Gather rows=768", "Gather", lambda n: [Weight(floats(5000, 768)), integers(5000, n * 256)], lambda x, i: x[i]
    ),
    Case("Gather rows=4", "Gather", lambda n: [floats(9000, 4), integers(9000, n * 50_000)], lambda x, i: x[i]),
    Case(
        "Gather columns", "Gather<axis=1>", lambda n: [floats(n * 200, 1000), integers(1000, 900)], lambda x, i: x[:, i]
    ),
    Case(
        "GatherElements",
        "GatherElements<axis=1>",
        lambda n: [floats(n * 200, 1000), integers(1000, n * 200, 1000)],
        lambda x, i: x.gather(1, i),
    ),
    Case(
        "GatherND", "GatherND", lambda n: [floats(90, 90, 16), integers(90, n * 12_000, 2)], lambda x, i: x[tuple(i.T)]
    ),
    Case(
        "ScatterElements",
        "ScatterElements<axis=1>",
        lambda n: [floats(n * 200, 1000), shuffled(n * 200, 1000), floats(n * 200, 1000)],
        lambda x, i, new: x.scatter(1, i, new),
    ),
    Case(
        "ScatterElements add",
        'ScatterElements<reduction="add">',
        lambda n: [floats(n * 500, 64), integers(n * 500, n * 3000, 1).repeat(64, 1), floats(n * 3000, 64)],
        lambda x, i, new: x.scatter_add(0, i, new),
    ),
    Case(
        "ScatterND",
        "ScatterND",
        lambda n: [floats(n * 3000, 64), shuffled(n * 3000)[: n * 1000, None], floats(n * 1000, 64)],
        lambda x, i, new: x.index_copy(0, i[:, 0], new),
    ),
    Case(
        "ScatterND max",
        'ScatterND<reduction="max">',
        lambda n: [floats(n * 300, 64), integers(n * 300, n * 3000, 1), floats(n * 3000, 64)],
        lambda x, i, new: x.scatter_reduce(0, i.expand(-1, 64), new, "amax"),
    ),
    Case(
        "TensorScatter", "TensorScatter", lambda n: [floats(n, 8, 400, 64), floats(n, 8, 1, 64), integers(400, n)], None
    ),
    Case("ReverseSequence", "ReverseSequence", lambda n: [floats(50, n * 16, 256), integers(50, n * 16) + 1], None),
    Case("NonZero", "NonZero", lambda n: [flags(n * 500, 400)], lambda x: x.nonzero().T.contiguous()),
    Case("Compress", "Compress<axis=0>", lambda n: [floats(n * 30_000, 6), flags(n * 30_000)], lambda x, kept: x[kept]),
    Case(
        "Unique",
        "Unique",
        lambda n: [integers(n * 5000, n * 50_000)],
        lambda x: x.unique(return_inverse=True, return_counts=True),
        4,
    ),
    Case(
        "Unique along an axis",
        "Unique<axis=0>",
        lambda n: [integers(20, n * 5000, 3)],
        lambda x: x.unique(dim=0, return_inverse=True, return_counts=True),
        4,
    ),
    Case("Scan", SCAN, lambda n: [floats(256), floats(n * 50, 256), Weight(floats(256, 256) / 40)], scan, 2),
    Case(
        "Loop", LOOP, lambda n: [np.array(n * 50), floats(64, 64), Weight(floats(64, 64) / 12)], loop, is_compared=False
    ),
    Case("Loop that appends", APPEND, lambda n: [np.array(n * 50), floats(n * 50, 4000)], lambda _, x: torch.cat([*x])),
    Case("Loop that grows", GROW, lambda n: [scalar(n * 10), floats(n * 10, 64, 64), floats(1, 64, 64), ints(0)], grow),
    Case("SequenceMap", MAP, lambda n: [floats(n * 50, 2000)], lambda x: torch.cat([*map(F.relu, x.split(1))])),
]
