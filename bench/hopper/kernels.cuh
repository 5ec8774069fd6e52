// Epilogues like those that the back end generates.
#pragma once

#include "scalar_functions.cuh"

struct Tensors {
  const Element* bias;
  const Element* residual;
  Element* result;
  uint32_t columns;
};

struct Bias {
  static constexpr bool kHasResidual = false;
  static INLINE float activate(float x) { return x; }
};
struct Relu : Bias {
  static INLINE float activate(float x) { return fmaxf(x, 0); }
};
struct Residual : Relu {
  static constexpr bool kHasResidual = true;
};
struct Silu : Bias {
  static INLINE float activate(float x) {
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(0.5f * x));
    return 0.5f * x * tanh + 0.5f * x;
  }
};
struct Gelu : Bias {
  static INLINE float activate(float x) { return gelu_to_half_precision(x); }
};

template <bool kHasResidual>
struct Fetched {
  Pack<Element, 8> packs[1 + kHasResidual];
};

template <class Kind>
INLINE auto fetch_pack(const Tensors& tensors, uint32_t row, uint32_t column) {
  Fetched<Kind::kHasResidual> fetched;
  fetched.packs[0] = load<8>(tensors.bias + column);
  if constexpr (Kind::kHasResidual) fetched.packs[1] = load<8>(tensors.residual + row * tensors.columns + column);
  return fetched;
}

template <class Kind>
INLINE auto finish_pack(const Tensors& tensors, uint32_t row, uint32_t column, Pack<float, 8> values,
                        const Fetched<Kind::kHasResidual>& fetched) {
#pragma unroll
  for (int lane = 0; lane < 8; ++lane) {
    values[lane] += widen(fetched.packs[0][lane]);
    if constexpr (Kind::kHasResidual) values[lane] += widen(fetched.packs[1][lane]);
    values[lane] = Kind::activate(values[lane]);
  }
  store(tensors.result + row * tensors.columns + column, values);
  return values;
}

/// A scale and a shift for each batch entry and channel, for which the residual's random values serve.
struct Affine {
  Pack<Element, 8> scale;
  Pack<Element, 8> shift;
};

INLINE Affine fetch_affine(const Element* table, uint32_t entry, uint32_t channel) {
  const Element* first = table + entry * 8192 + 2 * channel;
  return {load<8>(first), load<8>(first + 8)};
}

template <class Kind>
INLINE Pack<float, 8> apply_affine(Pack<float, 8> values, const Affine& affine) {
#pragma unroll
  for (int lane = 0; lane < 8; ++lane) {
    values[lane] = Kind::activate(values[lane] * widen(affine.scale[lane]) + widen(affine.shift[lane]));
  }
  return values;
}

#define TRANSFORM_LAMBDAS(Kind)                                                     \
  const auto fetch_a = [&](uint32_t entry, uint32_t channel) {                      \
    return fetch_affine(tensors.residual, entry, channel);                          \
  };                                                                                \
  const auto transform_a = [](const Pack<float, 8>& values, const Affine& affine) { \
    return apply_affine<Kind>(values, affine);                                      \
  }

#define EPILOGUE_LAMBDAS(Kind)                                                                                \
  const auto fetch = [&](uint32_t row, uint32_t column) { return fetch_pack<Kind>(tensors, row, column); };   \
  const auto finish = [&](uint32_t row, uint32_t column, const Pack<float, 8>& values, const auto& fetched) { \
    return finish_pack<Kind>(tensors, row, column, values, fetched);                                          \
  }
