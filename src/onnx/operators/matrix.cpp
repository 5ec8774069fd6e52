#include <map>

#include "ir/inverse.h"
#include "onnx/operators/axes.h"
#include "onnx/operators/cofactors.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/named_activation.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_mat_mul(const OnnxNode& node) { return {matmul(node.input(0), node.input(1))}; }

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_integer(x.dtype()) ? cast(cast(x, DType::kFloat64) * factor, x.dtype()) : x * factor;
}

Values import_gemm(const OnnxNode& node) {
  const Value a = node.input_of_rank(0, 2);
  const Value b = node.input_of_rank(1, 2);
  const Value products =
      matmul_transposed(node.flag("transA") ? transpose(a, {1, 0}) : a, node.flag("transB") ? b : transpose(b, {1, 0}));
  const Value y = scaled(products, node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  return {node.has_input(2) && beta != 0 ? y + broadcast(scaled(node.input(2), beta), y.dims()) : y};
}

Values import_fused_gemm(const OnnxNode& node) {
  const Value y = import_gemm(node).front();
  if (!node.has_attribute("activation")) return {y};
  NamedActivation activation = activation_named(node, node.text("activation"));
  activation.alpha = node.real("activation_alpha", activation.alpha);
  activation.beta = node.real(activation.name == "Selu" ? "activation_gamma" : "activation_beta", activation.beta);
  return {stored_like(activation(widened(y)), y)};
}

Values import_inverse(const OnnxNode& node) {
  Dims dims = node.input_of_min_rank(0, 2).dims();
  const Dim size = dims[dims.size() - 2];
  dims.back() = size;
  const Value x = with_dims(float_input(node, 0), dims,
                            {.cause = "the matrices are not square", .remedy = "make the last two extents equal"});
  // In float64, so that a lower precision for the engine does not reach the elimination. Cofactors are less stable,
  // and so need those spare bits.
  if (suits_cofactors(size) && x.dtype() != DType::kFloat64)
    return {cast(inverse_by_cofactors(cast(x, DType::kFloat64)), x.dtype())};
  const Dims batched{product(dims_between(x, 0, x.rank() - 2)), size, size};
  return {reshape(cast(inverse(cast(reshape(x, batched), DType::kFloat64)), x.dtype()), dims)};
}

/// A letter, or for an axis under the ellipsis its position from the ellipsis's end: -1, -2...
using Labels = Ints;

struct Factor {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int position_of(const Labels& labels, int64_t label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels joined(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

[[noreturn]] void fail_equation(const OnnxNode& node, std::string_view fault) {
  node.fail({.cause = fmt::format("the equation \"{}\" {}", node.text("equation"), fault)});
}

Labels parse_term(const OnnxNode& node, std::string_view term, int ellipsis_rank) {
  const size_t ellipsis = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels = joined(labels, axis_range(-ellipsis_rank, 0));
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels.push_back(term[i]);
    } else {
      fail_equation(node, "holds something other than letters and one ellipsis a term");
    }
  }
  return labels;
}

std::vector<Factor> parse_factors(const OnnxNode& node, std::string_view terms) {
  if (std::ranges::count(terms, ',') + 1 != node.input_count())
    fail_equation(node, "does not have a term for each input");
  std::vector<Factor> factors;
  for (const Value& input : node.inputs()) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    factors.push_back({input, parse_term(node, term, input.rank() - (static_cast<int>(term.size()) - 3))});
    if (std::ssize(factors.back().labels) != input.rank()) {
      fail_equation(node, fmt::format("has the term \"{}\" for an input of rank {}", term, input.rank()));
    }
  }
  return factors;
}

/// Without an explicit term, the output has the ellipsis and then, in order, the letters that appear once.
Labels output_labels(const OnnxNode& node, std::optional<std::string_view> term, const std::vector<Factor>& factors) {
  std::map<int64_t, int> counts;
  for (const Factor& factor : factors) {
    for (const int64_t label : factor.labels) ++counts[label];
  }
  if (!term) {
    Labels labels;
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  Labels labels = parse_term(node, *term, counts.empty() ? 0 : static_cast<int>(-counts.begin()->first));
  for (const int64_t label : labels) {
    if (!counts.contains(label) || std::ranges::count(labels, label) > 1) {
      fail_equation(node, "has an output letter that is repeated, or is in no input");
    }
  }
  return labels;
}

Value arranged(const Factor& factor, const Labels& order) {
  Ints permutation;
  for (const int64_t label : order) permutation.push_back(position_of(factor.labels, label));
  return transpose(factor.value, permutation);
}

/// Takes the diagonal wherever a letter is repeated.
Factor without_repeats(const OnnxNode& node, Factor factor) {
  for (int axis = factor.value.rank() - 1; axis > 0; --axis) {
    const int first = position_of(factor.labels, factor.labels[axis]);
    if (first == axis) continue;
    node.require(equal(factor.value.dim(first), factor.value.dim(axis)),
                 {.cause = "a letter is repeated on axes of different extents", .remedy = "give a square input"});
    const Value diagonal = iota(node.graph(), factor.value.dim(first));
    factor.value = gather(move_axis(factor.value, axis, first + 1), first, {diagonal, diagonal});
    factor.labels.erase(factor.labels.begin() + axis);
  }
  return factor;
}

Factor summed_to(const Factor& factor, const Labels& kept) {
  Factor result;
  Ints axes;
  for (int axis = 0; axis < factor.value.rank(); ++axis) {
    if (has(kept, factor.labels[axis])) {
      result.labels.push_back(factor.labels[axis]);
    } else {
      axes.push_back(axis);
    }
  }
  result.value = axes.empty() ? factor.value : reduce(factor.value, axes, Combiner::kSum, false);
  return result;
}

/// The product of two factors, summed over the labels that they share and that are not `kept`.
Factor contract(const Factor& a, const Factor& b, const Labels& kept) {
  Labels batch;
  Labels depth;
  Labels rows;
  Labels columns;
  for (const int64_t label : a.labels)
    (!has(b.labels, label) ? rows : has(kept, label) ? batch : depth).push_back(label);
  for (const int64_t label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  const auto extents = [](const Factor& factor, const Labels& labels) {
    Dims dims;
    for (const int64_t label : labels) dims.push_back(factor.value.dim(position_of(factor.labels, label)));
    return dims;
  };
  const Dims depth_dims = broadcast_dims(a.value.graph(), extents(a, depth), extents(b, depth));
  const auto as_matrices = [&](const Factor& factor, const Labels& own) {
    Dims whole = extents(factor, joined(batch, own));
    whole.insert(whole.end(), depth_dims.begin(), depth_dims.end());
    Dims dims = extents(factor, batch);
    dims.insert(dims.end(), {product(extents(factor, own)), product(depth_dims)});
    return reshape(broadcast(arranged(factor, joined(joined(batch, own), depth)), whole), dims);
  };
  const Value left = as_matrices(a, rows);
  const Value right = as_matrices(b, columns);
  const Value products = depth.empty() ? left * move_axis(right, -1, -2) : matmul_transposed(left, right);
  Dims dims = dims_between(products, 0, products.rank() - 2);
  for (const Dims& part : {extents(a, rows), extents(b, columns)}) dims.insert(dims.end(), part.begin(), part.end());
  return {reshape(products, dims), joined(joined(batch, rows), columns)};
}

Values import_einsum(const OnnxNode& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  std::vector<Factor> factors = parse_factors(node, text.substr(0, arrow));
  const Labels output = output_labels(
      node, arrow == std::string_view::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), factors);

  const DType dtype = node.input(0).dtype();
  const auto in_input_type = [&](Value x) { return is_float(dtype) ? stored_like(x, node.input(0)) : cast(x, dtype); };
  Factor result = without_repeats(node, factors.front());
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels later = output;
    for (size_t j = i + 1; j < factors.size(); ++j) later = joined(later, factors[j].labels);
    const Factor next = summed_to(without_repeats(node, factors[i]), joined(later, result.labels));
    result = contract(summed_to(result, joined(later, next.labels)), next, later);
    result.value = in_input_type(result.value);
  }
  return {in_input_type(arranged(summed_to(result, output), output))};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Einsum", .since = 12, .lower = import_einsum},
    {.name = "Gemm", .since = 7, .lower = import_gemm},
    {.name = "MatMul", .since = 1, .lower = import_mat_mul},
    {.name = "FusedGemm", .lower = import_fused_gemm, .domain = kMicrosoftDomain},
    {.name = "Inverse", .lower = import_inverse, .domain = kMicrosoftDomain, .note = "a loop with a trip for each row"},
};

}  // namespace

OperatorTable matrix_operators() { return kOperators; }

}  // namespace camshaft
