"""Fourier transforms and determinants, at the sizes where their kernels change."""

from .case import case, choice, data, normal


def transform(length, parts, attributes=""):
    nodes = f"y = DFT{attributes and f'<{attributes}>'}(x)"
    return case(f"dft_{length}_{parts}", nodes, x=f"f32[n,{length},{parts}]", sizes="n=0; n=1; n=7", half=False)


CASES = [
    transform(2, 2),
    transform(77, 2, "inverse=1"),
    transform(400, 1, "onesided=1"),
    transform(2048, 2),
    transform(211, 1, "onesided=1"),
    transform(6000, 2, "inverse=1"),
    transform(16384, 1, "onesided=1"),
    *[
        case(f"dft_of_columns_{length}", "y = DFT(x, , $1)", x=f"f32[n,{length},5,2]", sizes="n=1; n=7", half=False)
        for length in (24, 200, 1024)
    ],
    case("determinant_5", "y = Det(x)", x="f32[n,2,5,5]", sizes="n=0; n=3", half=False, pointwise=True),
    case("determinant_70", "y = Det(x)", x=data("f64[3,70,70]", normal(0, 0.2))),
    case("determinant_singular", "y = Det(x)", x=data("f32[200,5,5]", choice(0, 1)), half=False),
]
