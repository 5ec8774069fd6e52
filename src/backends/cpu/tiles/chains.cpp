#include "backends/cpu/tiles/chains.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/simd/vector_maps.h"

namespace camshaft::cpu {
namespace {

using Fn = ScalarFunction;

/// Works back from the last operation of a chain, absorbing those that nothing else uses.
class ChainMatcher {
 public:
  ChainMatcher(const std::vector<TileOperation>& operations, const std::vector<int>& uses, int last)
      : operations_(operations), uses_(uses), last_(last), head_(last) {
    absorb_activation();
    while (chain_.additions < 2 && absorb_binary(Fn::kAdd)) ++chain_.additions;
    chain_.scales = absorb_binary(Fn::kMul);
    operands_.push_back(head_);
    std::reverse(operands_.begin(), operands_.end());
  }

  bool saves_a_pass() const { return absorbed_ > 1; }
  const Chain& chain() const { return chain_; }
  const std::vector<int>& operands() const { return operands_; }

 private:
  bool is_float_map(int position, Fn function) const {
    const TileOperation& operation = operations_[position];
    return operation.kind == TileOperation::Kind::kMap && operation.varies_by_column &&
           operation.varies_by_row == operations_[last_].varies_by_row &&
           operation.function == map_function(function, DType::kFloat32);
  }
  bool can_absorb(Fn function) const {
    return is_float_map(head_, function) && (head_ == last_ || uses_[head_] == head_uses_);
  }
  /// Which operand of a function that commutes is a single number.
  std::optional<int> side_of_bound(int position) const {
    for (const int side : {1, 0}) {
      if (is_single(operations_[operations_[position].operands[side]])) return side;
    }
    return std::nullopt;
  }
  int operand(int position) const { return operations_[head_].operands[position]; }

  void move_to(int operand, int uses = 1) {
    head_ = operand;
    head_uses_ = uses;
    ++absorbed_;
  }

  bool absorb_bound(Fn function) {
    const std::optional<int> side = can_absorb(function) ? side_of_bound(head_) : std::nullopt;
    if (!side) return false;
    operands_.push_back(operand(*side));
    move_to(operand(1 - *side));
    return true;
  }

  bool absorb_swish() {
    if (!can_absorb(Fn::kMul)) return false;
    for (const int side : {0, 1}) {
      const int gate = operand(side);
      const int x = operand(1 - side);
      if (!is_float_map(gate, Fn::kSigmoid) || uses_[gate] != 1 || operations_[gate].operands[0] != x) continue;
      ++absorbed_;
      move_to(x, 2);
      return true;
    }
    return false;
  }

  /// x < threshold ? x * slope : x.
  bool absorb_leak() {
    if (!can_absorb(Fn::kSelect) || !is_float_map(operand(0), Fn::kLess) || !is_float_map(operand(1), Fn::kMul))
      return false;
    const std::vector<int>& compared = operations_[operand(0)].operands;
    const std::vector<int>& factors = operations_[operand(1)].operands;
    const std::optional<int> side = side_of_bound(operand(1));
    const int x = operand(2);
    if (!side || factors[1 - *side] != x || compared[0] != x || !is_single(operations_[compared[1]])) return false;
    operands_ = {factors[*side], compared[1]};
    ++absorbed_;
    move_to(x, 3);
    return true;
  }

  /// x / (|x| + offset).
  bool absorb_softsign() {
    if (!can_absorb(Fn::kDiv) || !is_float_map(operand(1), Fn::kAdd)) return false;
    const std::vector<int>& terms = operations_[operand(1)].operands;
    const std::optional<int> side = side_of_bound(operand(1));
    const int x = operand(0);
    if (!side || !is_float_map(terms[1 - *side], Fn::kAbs) || operations_[terms[1 - *side]].operands[0] != x)
      return false;
    operands_ = {terms[*side]};
    ++absorbed_;
    move_to(x, 2);
    return true;
  }

  void absorb_activation() {
    if (absorb_bound(Fn::kMax)) {
      chain_.activation = Chain::Activation::kAtLeast;
    } else if (can_absorb(Fn::kMin) && (is_bounded_below(operand(0)) || is_bounded_below(operand(1))) &&
               absorb_bound(Fn::kMin)) {
      absorb_bound(Fn::kMax);
      chain_.activation = Chain::Activation::kClamp;
    } else if (absorb_swish()) {
      chain_.activation = Chain::Activation::kSwish;
    } else if (absorb_leak()) {
      chain_.activation = Chain::Activation::kLeaky;
    } else if (absorb_softsign()) {
      chain_.activation = Chain::Activation::kSoftsign;
    } else if (can_absorb(Fn::kGelu)) {
      move_to(operand(0));
      chain_.activation = Chain::Activation::kGelu;
    }
  }

  bool is_bounded_below(int position) const {
    return is_float_map(position, Fn::kMax) && uses_[position] == 1 && side_of_bound(position);
  }

  /// The function commutes, so the chain goes on through whichever operand can continue it.
  bool absorb_binary(Fn function) {
    if (!can_absorb(function)) return false;
    const auto continues = [&](int position) {
      return uses_[position] == 1 && (is_float_map(position, Fn::kAdd) || is_float_map(position, Fn::kMul));
    };
    const bool takes_second =
        !operations_[operand(0)].varies_by_column || (!continues(operand(0)) && continues(operand(1)));
    const int side = takes_second ? 1 : 0;
    operands_.push_back(operand(1 - side));
    move_to(operand(side));
    return true;
  }

  const std::vector<TileOperation>& operations_;
  const std::vector<int>& uses_;
  int last_;
  /// The earliest value of the chain so far, and how many of its uses are within the chain.
  int head_;
  int head_uses_ = 0;
  int absorbed_ = 0;
  Chain chain_;
  std::vector<int> operands_;
};

void fuse_comparisons(std::vector<TileOperation>& operations) {
  for (TileOperation& choice : operations) {
    if (choice.function != map_function(Fn::kSelect, DType::kFloat32)) continue;
    const TileOperation& condition = operations[choice.operands[0]];
    const TileLoop loop = vector_choice(condition.function.function);
    if (loop == nullptr || condition.function.operand != DType::kFloat32) continue;
    choice.operands = {condition.operands[0], condition.operands[1], choice.operands[1], choice.operands[2]};
    choice.function = {loop};
  }
}

}  // namespace

void fuse_chains(std::vector<TileOperation>& operations) {
  const std::vector<int> uses = count_uses(operations);
  for (int last = static_cast<int>(operations.size()) - 1; last >= 0; --last) {
    const ChainMatcher matcher(operations, uses, last);
    // The last operation counts as varying even if its operands do not.
    if (!matcher.saves_a_pass() || !operations[matcher.operands()[0]].varies_by_column) continue;
    operations[last].operands = matcher.operands();
    operations[last].function = {vector_chain(matcher.chain())};
  }
  fuse_comparisons(operations);
}

}  // namespace camshaft::cpu
