#include "passes/rearrange.h"

#include <algorithm>

#include "ir/builder.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

constexpr size_t kMaxChainLength = 8;

bool is_one(const Dim& dim) { return dim == Dim(1); }
bool is_zero(const Dim& dim) { return dim == Dim(0); }

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (is_zero(a) || is_zero(b)) return std::nullopt;
  if (a == b) return Dim(1);
  const Dim quotient = a / b;
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

Dims without_ones(Dims dims) {
  std::erase_if(dims, is_one);
  return dims;
}

Value plain_reshape(Value x, const Dims& dims) {
  while (x.dims() != dims && x.op() == Op::kReshape) x = x.operand(0);
  return x.dims() == dims ? x : x.graph().add(Op::kReshape, {x}, {}, {{x.dtype(), dims}}).result();
}

Value plain_transpose(Value x, const Ints& permutation) {
  const Type type{x.dtype(), permute(x.dims(), permutation)};
  return x.graph().add(Op::kTranspose, {x}, {{"permutation", permutation}}, {type}).result();
}

/// A chain of reshapes and transposes, as one permutation of runs of its base's elements.
class Rearrangement {
 public:
  explicit Rearrangement(Value base) : base_(base), dims_(base.dims()) {
    for (int axis = 0; axis < base.rank(); ++axis) {
      if (!is_one(dims_[axis])) factors_.push_back({dims_[axis], static_cast<int>(factors_.size()), axis});
    }
  }

  /// The longest chain that ends in `x`.
  static Rearrangement ending_in(Value x) {
    Values chain;
    for (; is_rearrangement(x) && chain.size() < kMaxChainLength; x = x.operand(0)) chain.push_back(x);
    Rearrangement whole(x);
    for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
      if (link->op() == Op::kTranspose) {
        whole.transpose(permutation_of(*link));
      } else if (!whole.reshape(link->dims())) {
        whole = Rearrangement(*link);
      }
    }
    return whole;
  }

  void transpose(const Ints& permutation) {
    std::vector<Factor> moved;
    for (size_t axis = 0; axis < permutation.size(); ++axis) {
      for (const Factor& factor : factors_) {
        if (factor.axis == permutation[axis]) moved.push_back({factor.extent, factor.place, static_cast<int>(axis)});
      }
    }
    factors_ = std::move(moved);
    dims_ = permute(dims_, permutation);
    ++transpose_count_;
  }

  /// Fails, leaving this unusable, if a new axis would begin at no whole fraction of a factor.
  bool reshape(const Dims& dims) {
    join_neighbours();
    size_t next = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      for (Dim missing = dims[axis]; !is_one(missing); factors_[next++].axis = static_cast<int>(axis)) {
        if (next == factors_.size()) return false;
        if (const std::optional<Dim> rest = exact_quotient(missing, factors_[next].extent)) {
          missing = *rest;
        } else if (split(next, missing) || rename(next, missing, std::span(dims).subspan(axis + 1))) {
          missing = 1;
        } else {
          return false;
        }
      }
    }
    dims_ = dims;
    return next == factors_.size();
  }

  int transpose_count() const { return transpose_count_; }
  bool keeps_order() const { return std::ranges::is_sorted(factors_, {}, &Factor::place); }
  /// Whether a transpose can come last, with no reshape after it.
  bool has_whole_axes() const { return factors_.size() == without_ones(dims_).size(); }

  Value build() const {
    if (keeps_order()) return plain_reshape(base_, dims_);
    Dims extents(factors_.size());
    Ints places;
    for (const Factor& factor : factors_) {
      extents[factor.place] = factor.extent;
      places.push_back(factor.place);
    }
    if (!has_whole_axes()) return plain_reshape(plain_transpose(plain_reshape(base_, extents), places), dims_);

    // Unit axes go where the base has them, if that spares a reshape, and otherwise stay where they are.
    const bool base_fits = base_.dims().size() == dims_.size() && without_ones(base_.dims()) == extents;
    const Ints permutation = with_unit_axes(places, base_fits ? base_.dims() : dims_);
    return plain_transpose(plain_reshape(base_, permute(dims_, inverse_permutation(permutation))), permutation);
  }

 private:
  struct Factor {
    Dim extent;
    int place;  ///< Among the factors, in the base's order.
    int axis;   ///< The result axis that it is part of.
  };

  void shift_places_after(int place, int shift) {
    for (Factor& factor : factors_) factor.place += factor.place > place ? shift : 0;
  }

  void join_neighbours() {
    for (size_t i = factors_.size(); i-- > 1;) {
      if (factors_[i].place != factors_[i - 1].place + 1) continue;
      factors_[i - 1].extent *= factors_[i].extent;
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(i));
      shift_places_after(factors_[i - 1].place, -1);
    }
  }

  bool split(size_t i, const Dim& outer) {
    const std::optional<Dim> inner = exact_quotient(factors_[i].extent, outer);
    if (!inner) return false;
    shift_places_after(factors_[i].place, 1);
    factors_[i].extent = outer;
    factors_.insert(factors_.begin() + static_cast<ptrdiff_t>(i) + 1, {*inner, factors_[i].place + 1, 0});
    return true;
  }

  /// A reshape keeps the number of elements. So if the extents before and after a factor agree with the new ones, it
  /// equals the new one that is left, however differently the model spells it.
  bool rename(size_t i, const Dim& extent, std::span<const Dim> later_dims) {
    Dim later = 1;
    for (const Factor& factor : std::span(factors_).subspan(i + 1)) later *= factor.extent;
    if (later != product(later_dims) || provably_different(factors_[i].extent, extent)) return false;
    factors_[i].extent = extent;
    return true;
  }

  /// Extends a permutation of the factors to all the axes of an operand that has its unit axes where `layout` has.
  Ints with_unit_axes(const Ints& places, const Dims& layout) const {
    Ints unit_axes;
    Ints long_axes;
    for (size_t axis = 0; axis < layout.size(); ++axis) {
      (is_one(layout[axis]) ? unit_axes : long_axes).push_back(static_cast<int64_t>(axis));
    }
    Ints permutation;
    auto unit_axis = unit_axes.begin();
    auto place = places.begin();
    for (const Dim& dim : dims_) permutation.push_back(is_one(dim) ? *unit_axis++ : long_axes[*place++]);
    return permutation;
  }

  Value base_;
  Dims dims_;
  std::vector<Factor> factors_;  ///< In the result's order. None has extent 1.
  int transpose_count_ = 0;
};

/// The extents under which a broadcast's operand broadcasts to the same elements in the shape `dims`. There are none
/// if one of the new axes would span both repeated and distinct elements.
std::optional<Dims> operand_dims_after_reshape(Value broadcast, const Dims& dims) {
  const Value operand = broadcast.operand(0);
  if (is_one(operand.element_count())) return Dims(dims.size(), 1);
  struct Run {
    Dim extent;
    bool repeats;
  };
  std::vector<Run> runs;
  for (int axis = 0; axis < broadcast.rank(); ++axis) {
    if (is_one(broadcast.dim(axis))) continue;
    const bool repeats = is_one(operand.dim(axis));
    if (!repeats && operand.dim(axis) != broadcast.dim(axis)) return std::nullopt;
    if (runs.empty() || runs.back().repeats != repeats) runs.push_back({1, repeats});
    runs.back().extent *= broadcast.dim(axis);
  }
  Dims operand_dims(dims.size(), 1);
  auto run = runs.begin();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (is_one(dims[axis])) continue;
    const std::optional<Dim> rest = run == runs.end() ? std::nullopt : exact_quotient(run->extent, dims[axis]);
    if (!rest) return std::nullopt;
    if (!run->repeats) operand_dims[axis] = dims[axis];
    run->extent = *rest;
    if (is_one(*rest)) ++run;
  }
  return run == runs.end() ? std::optional(operand_dims) : std::nullopt;
}

/// Whether `dims` are other expressions for the extents that `x` has, as a guard on them shows.
bool renames_extents(Value x, const Dims& dims) {
  return std::ranges::equal(x.dims(), dims, [&](const Dim& a, const Dim& b) {
    if (a == b || provably_different(a, b)) return a == b;
    const Dim same = equal(a, b);
    const Dim mirrored = equal(b, a);
    return provably(same) || std::ranges::any_of(x.graph().guards(), [&](const Guard& guard) {
             return guard.condition == same || guard.condition == mirrored;
           });
  });
}

/// Something better than a new reshape of `x`, or null.
Value simpler_reshape(Value x, const Dims& dims) {
  if (x.dims() == dims) return x;
  if (x.op() == Op::kBroadcast) {
    const std::optional<Dims> operand_dims = operand_dims_after_reshape(x, dims);
    return operand_dims ? expanded(reshaped(x.operand(0), *operand_dims), dims) : Value();
  }
  if (x.op() == Op::kReshape) return reshaped(x.operand(0), dims);
  if (x.op() != Op::kTranspose) return {};
  Rearrangement chain = Rearrangement::ending_in(x);
  if (chain.reshape(dims)) {
    return chain.keeps_order() || chain.has_whole_axes() || chain.transpose_count() > 1 ? chain.build() : Value();
  }
  if (!renames_extents(x, dims)) return {};
  const Ints& permutation = permutation_of(x);
  return plain_transpose(plain_reshape(x.operand(0), permute(dims, inverse_permutation(permutation))), permutation);
}

/// Something better than a new transpose of `x`, or null.
Value simpler_transpose(Value x, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  if (x.op() == Op::kBroadcast) return expanded(permuted(x.operand(0), permutation), permute(x.dims(), permutation));
  Rearrangement chain = Rearrangement::ending_in(x);
  chain.transpose(permutation);
  return chain.keeps_order() || chain.transpose_count() > 1 ? chain.build() : Value();
}

}  // namespace

Value reshaped(Value x, const Dims& dims) {
  const Value simpler = simpler_reshape(x, dims);
  return simpler ? simpler : plain_reshape(x, dims);
}

Value permuted(Value x, const Ints& permutation) {
  const Value simpler = simpler_transpose(x, permutation);
  return simpler ? simpler : plain_transpose(x, permutation);
}

Value expanded(Value x, const Dims& dims) {
  if (x.dims() == dims) return x;
  return x.graph().add(Op::kBroadcast, {unbroadcast(x)}, {}, {{x.dtype(), dims}}).result();
}

Outcome simplify_rearrangement(Rewriter& rewriter, Value root) {
  if (!is_rearrangement(root)) return Outcome::no_match();
  const Value simpler = root.op() == Op::kReshape ? simpler_reshape(root.operand(0), root.dims())
                                                  : simpler_transpose(root.operand(0), permutation_of(root));
  return simpler ? rewriter.replace(root, simpler) : Outcome::no_match();
}

}  // namespace camshaft
