"""A scale that is folded into weights must not cost them their precision."""

import numpy as np
import pytest

import camshaft
from small_models import parse


@pytest.mark.parametrize("small", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("product", ["Conv(x, w)", "MatMul(rows, columns)"])
def test_a_small_scale_of_one_channel_keeps_float16_weights_accurate(product, small, device):
    random = np.random.default_rng(0)
    w = random.normal(0, 0.05, (8, 64, 1, 1)).astype(np.float16)
    x = random.normal(0, 5000, (40, 64, 1, 1)).astype(np.float16)
    scale = np.float16([small, *[1] * 7])
    model = parse(
        f"""g (float16[40, 64, 1, 1] x) => (y) {{
            rows = Flatten(x)  filters = Flatten(w)  columns = Transpose(filters)
            p = {product}  y = Mul(p, scale) }}""",
        w=w,
        scale=scale[:, None, None] if product.startswith("Conv") else scale,
    )
    got = camshaft.build(model, device=device, check_overflow=False).run([x])["y"].reshape(40, 8)
    want = x.reshape(40, 64).astype(float) @ w.reshape(8, 64).T.astype(float) * scale
    assert (np.linalg.norm(got - want, axis=0) < 2e-3 * np.linalg.norm(want, axis=0)).all()
