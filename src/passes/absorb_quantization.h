// For a back end's lowering: turns the float products of a quantized model into the ones that its kernels claim.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace camshaft {

/// Whether the graph or a region of it has any of the composites of quantized models.
bool is_quantized(Graph& graph);

/// Moves each quantize up through pools, concats and re-indexing, so that these work on bytes and the floats before
/// them need no memory, and cancels it against a dequantize with the same scale and zero point.
void hoist_quantize(Graph& graph);

enum class SignedLevels : uint8_t {
  kAll,          ///< For processors that multiply only unsigned bytes by signed ones.
  kNonNegative,  ///< Those whose zero point is -128, which then have none.
};
/// Counts signed activations from zero instead.
void make_activations_unsigned(Graph& graph, SignedLevels which);

/// Makes a product of dequantized factors one of their levels, and a product of floats with quantized
/// weights a block_matmul, wherever `is_claimed` holds for the new node. A product that is left gets the attribute
/// kUnabsorbed.
void absorb_quantization(Graph& graph, const std::function<bool(const Node&)>& is_claimed);

/// For the convolutions that are left, whose constant weights are expanded once so that float kernels can take them.
/// That includes an integer_conv whose sums float32 holds exactly. Its factors are stored as `storage`.
void convolve_in_floats(Graph& graph, const std::function<bool(const Node&)>& is_claimed, DType storage);

/// Where a quantize follows a sum, its division becomes part of the scales and biases before it.
void fold_quantize_scales(Graph& graph);

/// A text that says why a product with quantized weights is computed in floats.
inline constexpr std::string_view kUnabsorbed = "unabsorbed";

}  // namespace camshaft
