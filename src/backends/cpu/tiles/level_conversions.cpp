#include "backends/cpu/tiles/level_conversions.h"

#include <bit>
#include <cmath>

#include "backends/cpu/simd/vector_maps.h"
#include "ir/quantization.h"

namespace camshaft::cpu {
namespace {

using Fn = ScalarFunction;
using Kind = TileOperation::Kind;

/// The first operations, which stand in for the steps that a conversion lacks. Adding -0 changes no number.
enum Neutral : uint8_t { kNothingAdded, kOne, kIntegerZero, kNeutralCount };

TileOperation float_literal(float number) {
  return {
      .kind = Kind::kLiteral, .dtype = DType::kFloat32, .literal = std::bit_cast<uint32_t>(number), .element_bytes = 4};
}

/// Walks back from an operation through those that nothing else uses.
class Steps {
 public:
  Steps(const std::vector<TileOperation>& operations, const std::vector<int>& uses, int last)
      : operations_(operations), uses_(uses), last_(last), head_(last) {}

  int head() const { return head_; }
  const TileOperation& operator[](int position) const { return operations_[position]; }
  Steps from(int position) const {
    Steps other = *this;
    other.head_ = position;
    return other;
  }
  const TileOperation& current() const { return operations_[head_]; }
  bool is_private() const { return current().kind == Kind::kMap && (head_ == last_ || uses_[head_] == 1); }
  void step() { head_ = current().operands[0]; }

  /// Passes a map whose second operand `fits`, and returns that operand.
  template <class Fits>
  std::optional<int> pass(Fn function, const Fits& fits, DType dtype = DType::kFloat32) {
    if (!is_private() || current().function != map_function(function, dtype)) return std::nullopt;
    const int other = current().operands.back();
    if (!fits(operations_[other])) return std::nullopt;
    step();
    return other;
  }

 private:
  const std::vector<TileOperation>& operations_;
  const std::vector<int>& uses_;
  int last_;
  int head_;
};

bool is_any(const TileOperation& /*operation*/) { return true; }

/// A whole number of a byte's size, known now or converted from a byte.
bool is_level(const TileOperation& operation) {
  if (operation.kind != Kind::kLiteral) {
    return is_single(operation) && operation.function.function == Fn::kCast && is_byte(operation.function.operand);
  }
  const auto number = std::bit_cast<float>(static_cast<uint32_t>(operation.literal));
  return std::abs(number) < 256 && number == std::floor(number);
}

bool is_by_column(const TileOperation& operation) { return !operation.varies_by_row; }

/// (source + offset) * scale + bias, for a source of integers.
struct Decoding {
  DType from;
  int source;
  int offset;
  int scale;
  int bias;

  static std::optional<Decoding> at(Steps steps) {
    const int bias = steps.pass(Fn::kAdd, is_any).value_or(kNothingAdded);
    const std::optional<int> scale = steps.pass(Fn::kMul, is_any);
    const int offset = steps.pass(Fn::kAdd, is_single).value_or(kNothingAdded);
    const MapFunction& conversion = steps.current().function;
    const DType from = conversion.operand;
    if (!scale || !steps.is_private() || (from != DType::kInt32 && !is_byte(from)) ||
        conversion != convert_function(from, DType::kFloat32)) {
      return std::nullopt;
    }
    steps.step();
    return Decoding{from, steps.head(), offset, *scale, bias};
  }

  bool reads_levels(const Steps& steps) const {
    return from == DType::kUInt8 && steps[source].varies_by_column && is_single(steps[scale]);
  }
};

void fuse_decoder(const Steps& steps, TileOperation& last) {
  const std::optional<Decoding> decoding = Decoding::at(steps);
  if (!decoding) return;
  last.operands = {decoding->source, decoding->offset, decoding->scale, decoding->bias};
  last.function = {vector_decoder(decoding->from)};
}

/// Has an encoder without a scale also do the decoding at `steps`, if that is of a product's sums or adds two levels.
void fuse_into_encoder(const Steps& steps, TileOperation& encoder) {
  const std::optional<Decoding> first = Decoding::at(steps);
  if (!first) return;
  std::vector<int> operands;
  if (first->from == DType::kInt32) {
    Steps sums = steps.from(first->source);
    const int addend = sums.pass(Fn::kAdd, is_by_column, DType::kInt32).value_or(kIntegerZero);
    if (first->offset != kNothingAdded || !sums.current().varies_by_column || !is_by_column(steps[first->scale]) ||
        !is_by_column(steps[first->bias])) {
      return;
    }
    operands = {sums.head(), addend, first->scale, first->bias};
    encoder.function = {vector_requantizer()};
  } else {
    const std::optional<Decoding> second = Decoding::at(steps.from(first->bias));
    if (!second || second->bias != kNothingAdded || !first->reads_levels(steps) || !second->reads_levels(steps)) return;
    operands = {first->source, first->offset, first->scale, second->source, second->offset, second->scale};
    encoder.function = {vector_level_adder()};
  }
  operands.insert(operands.end(), encoder.operands.begin() + 2, encoder.operands.end());
  encoder.operands = std::move(operands);
}

bool is_top_bit(const TileOperation& operation) {
  return operation.kind == Kind::kLiteral && operation.literal == 0x80;
}

void fuse_encoder(Steps steps, TileOperation& last) {
  if (!is_byte(last.dtype)) return;
  // A bitcast, which may follow the exclusive or that gives a level the other signedness.
  if (last.function == copy_function(1)) steps.step();
  const bool flips_sign = steps.pass(Fn::kXor, is_top_bit, steps.current().dtype).has_value();
  if (!steps.is_private() || steps.current().function != convert_function(DType::kFloat32, steps.current().dtype))
    return;
  steps.step();
  const std::optional<int> high = steps.pass(Fn::kMin, is_level);
  const std::optional<int> low = steps.pass(Fn::kMax, is_level);
  const int offset = steps.pass(Fn::kAdd, is_level).value_or(kNothingAdded);
  if (!high || !low || !steps.pass(Fn::kRound, is_any)) return;
  const std::optional<int> scale = steps.pass(Fn::kDiv, is_any);
  last.operands = {steps.head(), scale.value_or(kOne), offset, *low, *high};
  last.function = {vector_encoder(scale.has_value(), flips_sign)};
  if (!scale && !flips_sign) fuse_into_encoder(steps, last);
}

}  // namespace

void fuse_level_conversions(std::vector<TileOperation>& operations) {
  const auto converts = [](const TileOperation& operation) { return operation.function.function == Fn::kCast; };
  if (std::ranges::none_of(operations, converts)) return;
  for (TileOperation& operation : operations) {
    for (int& operand : operation.operands) operand += kNeutralCount;
  }
  operations.insert(operations.begin(),
                    {float_literal(-0.0F), float_literal(1), {.dtype = DType::kInt32, .element_bytes = 4}});
  const std::vector<int> uses = count_uses(operations);
  for (int last = static_cast<int>(operations.size()) - 1; last >= kNeutralCount; --last) {
    if (operations[last].kind != Kind::kMap) continue;
    fuse_encoder(Steps(operations, uses, last), operations[last]);
    fuse_decoder(Steps(operations, uses, last), operations[last]);
  }
}

}  // namespace camshaft::cpu
