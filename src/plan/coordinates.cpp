#include "plan/coordinates.h"

#include <algorithm>

#include "base/check.h"
#include "plan/elemental.h"

namespace camshaft {
namespace {

Dims part_of(const Dims& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end)};
}

/// Converts each run of axes that holds the same elements in both shapes by itself, so that the axes that a reshape
/// leaves alone keep their coordinates even when the extents are symbolic.
Dims reshape_coordinates(const Dims& coordinates, const Dims& from, const Dims& to) {
  Dims result(to.size());
  size_t from_end = from.size();
  size_t to_end = to.size();
  const auto convert = [&](size_t from_begin, size_t to_begin) {
    const Dim position = linearize(part_of(coordinates, from_begin, from_end), part_of(from, from_begin, from_end));
    const Dims converted = delinearize(position, part_of(to, to_begin, to_end));
    std::copy(converted.begin(), converted.end(), result.begin() + static_cast<ptrdiff_t>(to_begin));
    from_end = from_begin;
    to_end = to_begin;
  };
  for (size_t from_begin = from.size(); from_begin-- > 1;) {
    const Dim count = product(part_of(from, from_begin, from_end));
    for (size_t to_begin = to_end; to_begin-- > 1;) {
      if (product(part_of(to, to_begin, to_end)) != count) continue;
      convert(from_begin, to_begin);
      break;
    }
  }
  convert(0, 0);
  return result;
}

/// `spacing_if_base` gives nothing for a value that is not in memory.
std::optional<StridedView> trace_view(Value value,
                                      const std::function<std::optional<Spacing>(Value)>& spacing_if_base) {
  const Dims indices = indices_over(value.dims());
  Dims coordinates = indices;
  std::optional<Spacing> spacing;
  for (; !(spacing = spacing_if_base(value)); value = value.operand(0)) {
    if (!is_reindexing(value.op())) return std::nullopt;
    coordinates = operand_coordinates(value.node(), coordinates);
  }
  Dim offset = spacing->distance_to(linearize(coordinates, value.dims()));
  std::optional<Dims> strides = take_strides(offset, indices);
  if (!strides) return std::nullopt;
  return StridedView{value, std::move(offset), *std::move(strides)};
}

}  // namespace

Dim linearize(const Dims& coordinates, const Dims& dims) {
  Dim position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) position = recombine_digits(position * dims[axis] + coordinates[axis]);
  }
  return position;
}

Dims delinearize(const Dim& position, const Dims& dims) {
  size_t leading = 0;
  while (leading < dims.size() && dims[leading] == 1) ++leading;
  Dims coordinates(dims.size());
  Dim rest = position;
  for (size_t axis = dims.size(); axis-- > leading;) {
    coordinates[axis] = axis == leading ? rest : rest % dims[axis];
    rest = rest / dims[axis];
  }
  return coordinates;
}

std::optional<Affine> as_affine(const Dim& dim, const Dim& index) {
  Affine affine{dim.constant_term(), 0};
  for (const Term& term : dim.terms()) {
    Dim others = term.coefficient;
    bool has_index = false;
    for (const auto& atom : term.factors) {
      const Dim factor = dim_of(atom);
      if (factor == index && !has_index) {
        has_index = true;
      } else if (mentions(factor, index)) {
        return std::nullopt;
      } else {
        others *= factor;
      }
    }
    (has_index ? affine.stride : affine.start) += others;
  }
  return affine;
}

bool is_reindexing(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kBroadcast || op == Op::kSlice;
}

Dims operand_coordinates(const Node& node, const Dims& coordinates) {
  const Dims& from = node.result().dims();
  const Dims& to = node.operand(0).dims();
  if (node.op() == Op::kReshape) return reshape_coordinates(coordinates, from, to);
  Dims result(to.size());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& at = coordinates[axis];
    switch (node.op()) {
      case Op::kTranspose: result[node.attributes().ints("permutation")[axis]] = at; break;
      case Op::kSlice:
        result[axis] = node.attributes().dims("starts")[axis] + at * node.attributes().ints("steps")[axis];
        break;
      case Op::kBroadcast: result[axis] = to[axis] == from[axis] ? at : at * less(1, to[axis]); break;
      default: fail_internal("the node re-indexes");
    }
  }
  return result;
}

Dims indices_over(const Dims& dims) {
  Dims indices;
  for (const Dim& extent : dims) indices.push_back(extent == 1 ? Dim(0) : Dim::index("i", extent));
  return indices;
}

std::optional<Dims> take_strides(Dim& position, const Dims& indices) {
  Dims strides;
  for (const Dim& index : indices) {
    const auto affine = index == 0 ? Affine{position, 0} : as_affine(position, index);
    if (!affine) return std::nullopt;
    for (const Dim& other : indices) {
      if (other != 0 && mentions(affine->stride, other)) return std::nullopt;
    }
    position = affine->start;
    strides.push_back(affine->stride);
  }
  return strides;
}

std::optional<StridedView> strided_view(Value value, const std::function<bool(Value)>& is_base) {
  return trace_view(value,
                    [&](Value candidate) { return is_base(candidate) ? std::optional(Spacing()) : std::nullopt; });
}

std::optional<StridedView> strided_view(Value value, Value base, const Spacing& spacing) {
  return trace_view(value, [&](Value candidate) { return candidate == base ? std::optional(spacing) : std::nullopt; });
}

std::optional<StridedView> strided_view(Value value, const KernelGroup& group) {
  return trace_view(value, [&](Value candidate) -> std::optional<Spacing> {
    const auto found = std::find(group.inputs.begin(), group.inputs.end(), candidate);
    if (found == group.inputs.end()) return std::nullopt;
    return group.input_spacing(found - group.inputs.begin());
  });
}

std::optional<Dim> row_stride(const Dims& dims, const Dims& strides) {
  if (dims.back() != 1 && strides.back() != 1) return std::nullopt;
  Dim stride = dims.back();
  Dim inner_rows = 1;
  for (size_t axis = dims.size() - 1; axis-- > 0;) {
    if (dims[axis] == 1) continue;
    if (inner_rows == 1) stride = strides[axis];
    if (strides[axis] != stride * inner_rows) return std::nullopt;
    inner_rows *= dims[axis];
  }
  return provably_le(dims.back(), stride) ? std::optional(stride) : std::nullopt;
}

}  // namespace camshaft
