// Layers that take or give positions.
#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::GatherMode;

void require_explicit_batch(const LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
}

Operand as_indices(LayerWriter& w, const Operand& x) {
  return w.cast(x, dtype_of(static_cast<DataType>(w.integer("indices_type"))));
}

Operands write_gather(LayerWriter& w) {
  Operand data = w.input(0);
  Operand indices = w.cast(w.input(1), DType::kInt64);
  const int64_t shared = w.integer("num_elementwise_dims") + w.hidden_axes();
  if (w.is("mode", GatherMode::kND))
    return {w.op("GatherND", {w.batched(data), w.batched(indices)}, {{"batch_dims", shared}})};
  const int64_t axis = w.axis("axis", data);
  if (w.is("mode", GatherMode::kELEMENT))
    return {w.op("GatherElements", {w.batched(data), w.batched(indices)}, {{"axis", axis}})};
  if (shared > 1 || shared > axis || shared > indices.rank()) w.fail("it has too many elementwise dimensions");
  if (shared == 1 && indices.dim(0) == 1)
    indices = w.op("Squeeze", {indices, w.ints({0})});
  else if (shared == 1) {
    // Each row has indices of its own.
    data = w.op("Expand", {data, w.concat({w.extents(indices, 0, 1), w.ints(Ints(data.rank() - 1, 1))})});
    Operand y = w.op("GatherND", {w.move_axis(data, axis, 1), w.op("Unsqueeze", {indices, w.ints({-1})})},
                     {{"batch_dims", shared}});
    for (int64_t i = 1; i < axis; ++i) y = w.move_axis(y, indices.rank() + i - 1, i);
    return {y};
  }
  return {w.op("Gather", {data, indices}, {{"axis", axis}})};
}

Operands write_scatter(LayerWriter& w) {
  require_explicit_batch(w);
  const Operands operands = {w.input(0), w.cast(w.input(1), DType::kInt64), w.cast(w.input(2), w.input(0).dtype())};
  if (w.is("mode", nvinfer1::ScatterMode::kND)) return {w.op("ScatterND", operands)};
  return {w.op("ScatterElements", operands, {{"axis", w.integer("axis")}})};
}

Operands write_top_k(LayerWriter& w) {
  const Operand x = w.input(0);
  const Ints axes = w.axes("axes", x);
  if (axes.size() != 1) w.fail("its axes must have one bit set");
  const Operand count = w.has_input(1) ? w.reshape(w.shape_input(1), w.ints({1})) : w.ints({w.integer("k")});
  const int64_t is_largest = w.is("op", nvinfer1::TopKOperation::kMAX) ? 1 : 0;
  const Operands best =
      w.op({.op_type = "TopK", .attributes = {{"axis", axes[0]}, {"largest", is_largest}}}, {x, count}, 2);
  return {best[0], as_indices(w, best[1])};
}

Operands write_one_hot(LayerWriter& w) {
  require_explicit_batch(w);
  return {w.op("OneHot", {w.input(0), w.input(2), w.input(1)}, {{"axis", w.integer("axis")}})};
}

Operands write_non_zero(LayerWriter& w) {
  require_explicit_batch(w);
  return {as_indices(w, w.op("NonZero", {w.input(0)}))};
}

Operands write_reverse_sequence(LayerWriter& w) {
  require_explicit_batch(w);
  const Operand x = w.input(0);
  const int64_t batch = w.axis("batch_axis", x);
  const int64_t time = w.axis("sequence_axis", x);
  if (batch == time) w.fail("its batch and sequence axes are the same");
  const int64_t moved_time = time + (time < batch ? 1 : 0);
  const Operand y =
      w.op("ReverseSequence", {w.move_axis(w.move_axis(x, batch, 0), moved_time, 1), w.cast(w.input(1), DType::kInt64)},
           {{"batch_axis", int64_t{0}}, {"time_axis", int64_t{1}}});
  return {w.move_axis(w.move_axis(y, 1, moved_time), 0, batch)};
}

}  // namespace

LayerKinds indexing_layers() {
  const Setting zero = int64_t{0};
  const Setting int32 = static_cast<int64_t>(DataType::kINT32);
  return {
      {LayerType::kGATHER, "Gather", write_gather, {{"mode", zero}, {"axis", zero}, {"num_elementwise_dims", zero}}},
      {LayerType::kNON_ZERO, "NonZero", write_non_zero, {{"indices_type", int32}}},
      {LayerType::kONE_HOT, "OneHot", write_one_hot},
      {LayerType::kREVERSE_SEQUENCE,
       "ReverseSequence",
       write_reverse_sequence,
       {{"batch_axis", int64_t{1}}, {"sequence_axis", zero}}},
      {LayerType::kSCATTER, "Scatter", write_scatter, {{"axis", zero}}},
      {LayerType::kTOPK, "TopK", write_top_k, {{"indices_type", int32}}, 2},
  };
}

}  // namespace camshaft::tensorrt
