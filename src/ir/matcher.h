// Patterns written as formulas:
//
//   const match::Any x;
//   const match::Scalar epsilon;
//   const match::Mean mean_square{x * x};
//   if (const auto found = match::at(root, x * match::rsqrt(mean_square + epsilon))) use(found->value(x));
//
// A pattern that appears twice stands for one value. Commutative operands match in either order. Changes of float
// storage are invisible everywhere, and so is a broadcast of what a map, reduction or number describes, unless
// it is summed.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace camshaft::match {

struct Form;

/// Cheap to copy, and copies are the same pattern.
class Pattern {
 public:
  /// A value filled with this number, give or take the rounding of a literal in the type of the match's root.
  Pattern(double number);  // NOLINT(google-explicit-constructor): lets patterns read as formulas.
  explicit Pattern(Form form);

  const Form& form() const { return *form_; }

 private:
  std::shared_ptr<const Form> form_;
};

struct Any : Pattern {
  Any();
};
/// A value filled with any one number.
struct Scalar : Pattern {
  Scalar();
};
struct Reduce : Pattern {
  Reduce(Combiner combiner, const Pattern& operand);
};
struct Mean : Reduce {
  explicit Mean(const Pattern& operand) : Reduce(Combiner::kMean, operand) {}
};

Pattern map(ScalarFunction function, std::vector<Pattern> operands);
/// The first that fits.
Pattern any_of(std::vector<Pattern> alternatives);
/// The three factors, however they are grouped.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);

// clang-format off
inline Pattern operator+(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kAdd, {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kSub, {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kMul, {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kDiv, {a, b}); }
inline Pattern max(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kMax, {a, b}); }
inline Pattern pow(const Pattern& a, const Pattern& b) { return map(ScalarFunction::kPow, {a, b}); }
inline Pattern sqrt(const Pattern& x) { return map(ScalarFunction::kSqrt, {x}); }
inline Pattern rsqrt(const Pattern& x) { return map(ScalarFunction::kRsqrt, {x}); }
inline Pattern exp(const Pattern& x) { return map(ScalarFunction::kExp, {x}); }
inline Pattern log(const Pattern& x) { return map(ScalarFunction::kLog, {x}); }
inline Pattern tanh(const Pattern& x) { return map(ScalarFunction::kTanh, {x}); }
inline Pattern erf(const Pattern& x) { return map(ScalarFunction::kErf, {x}); }
// clang-format on

/// What each part of a pattern stands for.
class Match {
 public:
  /// Null for a part of an alternative that was not taken.
  Value value(const Pattern& pattern) const { return find(pattern.form()); }
  double scalar(const Scalar& pattern) const;
  const Ints& axes(const Reduce& pattern) const;

 private:
  friend class Search;
  Value find(const Form& form) const;

  std::vector<std::pair<const Form*, Value>> bound_;
};

std::optional<Match> at(Value root, const Pattern& pattern);

}  // namespace camshaft::match
