#include "ir/matcher.h"

#include <cmath>

#include "base/check.h"
#include "ir/builder.h"

namespace camshaft::match {

struct Form {
  enum class Kind : uint8_t { kAny, kNumber, kScalar, kNode, kAlternatives };
  Kind kind = Kind::kAny;
  double number = 0;
  Op op = Op::kConstant;
  std::optional<ScalarFunction> function = {};
  std::optional<Combiner> combiner = {};
  std::vector<Pattern> parts = {};  ///< A node's operands, or the alternatives.
};

/// A backtracking search. Its depth is bounded by the pattern's size.
class Search {
 public:
  explicit Search(Value root) : tolerance_(tolerance_of(root.dtype())) {}

  std::optional<Match> run(Value root, const Pattern& pattern) {
    const Goal goal{&pattern.form(), root, nullptr};
    return solve(&goal) ? std::optional(std::move(match_)) : std::nullopt;
  }

 private:
  /// A list of what remains to be matched.
  struct Goal {
    const Form* form;
    Value value;
    const Goal* next;
  };

  /// How far a constant such as sqrt(2) may be from its true value, in a formula of this type.
  static double tolerance_of(DType dtype) {
    if (dtype == DType::kFloat64) return 1e-15;
    return is_half(dtype) ? 1e-3 : 1e-5;
  }

  static Value subject_of(const Goal& goal) {
    const bool skips_broadcast = goal.form->kind == Form::Kind::kNode;
    Value value = goal.value;
    while (value.is_map(ScalarFunction::kIdentity) || (skips_broadcast && value.op() == Op::kBroadcast)) {
      value = value.operand(0);
    }
    return value;
  }

  bool solve(const Goal* goal) {
    if (goal == nullptr) return true;
    const Form& form = *goal->form;
    const Value value = subject_of(*goal);
    if (const Value earlier = match_.find(form)) {
      const bool is_number = form.kind == Form::Kind::kNumber || form.kind == Form::Kind::kScalar;
      return (is_number ? uniform_value(earlier) == uniform_value(value) : earlier == value) && solve(goal->next);
    }
    if (!fits(form, value)) return false;
    match_.bound_.emplace_back(&form, value);
    if (solve_parts(form, value, goal->next)) return true;
    match_.bound_.pop_back();
    return false;
  }

  bool fits(const Form& form, Value value) const {
    switch (form.kind) {
      case Form::Kind::kScalar: return uniform_value(value).has_value();
      case Form::Kind::kNumber: {
        const std::optional<double> number = uniform_value(value);
        // Whole numbers and halves are exact in every type, so a nearby number is another formula.
        const double slack = std::fmod(form.number, 0.5) == 0 ? 0 : tolerance_ * std::abs(form.number);
        return number && (*number == form.number || std::abs(*number - form.number) <= slack);
      }
      case Form::Kind::kNode:
        // A sum counts the repeats, so they cannot be invisible.
        if (form.combiner == Combiner::kSum && value.op() == Op::kReduce && value.operand(0).op() == Op::kBroadcast) {
          return false;
        }
        return value.op() == form.op && (!form.function || value.is_map(*form.function)) &&
               (!form.combiner || combiner_of(value.node()) == form.combiner) &&
               form.parts.size() <= value.node().operands().size();
      default: return true;
    }
  }

  bool solve_parts(const Form& form, Value value, const Goal* next) {
    if (form.kind == Form::Kind::kAlternatives) {
      for (const Pattern& alternative : form.parts) {
        const Goal goal{&alternative.form(), value, next};
        if (solve(&goal)) return true;
      }
      return false;
    }
    const Values& operands = value.node().operands();
    if (solve_operands(form, operands, form.parts.size(), next)) return true;
    return form.function && info_of(*form.function).commutative &&
           solve_operands(form, {operands[1], operands[0]}, form.parts.size(), next);
  }

  /// Matches the first `count` operands, and then `next`.
  bool solve_operands(const Form& form, const Values& operands, size_t count, const Goal* next) {
    if (count == 0) return solve(next);
    const Goal last{&form.parts[count - 1].form(), operands[count - 1], next};
    return solve_operands(form, operands, count - 1, &last);
  }

  double tolerance_;
  Match match_;
};

Pattern::Pattern(double number) : Pattern(Form{.kind = Form::Kind::kNumber, .number = number}) {}
Pattern::Pattern(Form form) : form_(std::make_shared<const Form>(std::move(form))) {}

Any::Any() : Pattern(Form{.kind = Form::Kind::kAny}) {}
Scalar::Scalar() : Pattern(Form{.kind = Form::Kind::kScalar}) {}
Reduce::Reduce(Combiner combiner, const Pattern& operand)
    : Pattern(Form{.kind = Form::Kind::kNode, .op = Op::kReduce, .combiner = combiner, .parts = {operand}}) {}

Pattern map(ScalarFunction function, std::vector<Pattern> operands) {
  return Pattern(Form{.kind = Form::Kind::kNode, .op = Op::kMap, .function = function, .parts = std::move(operands)});
}

Pattern any_of(std::vector<Pattern> alternatives) {
  return Pattern(Form{.kind = Form::Kind::kAlternatives, .parts = std::move(alternatives)});
}

Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return any_of({(a * b) * c, (a * c) * b, (b * c) * a});
}

Value Match::find(const Form& form) const {
  for (const auto& [bound_form, value] : bound_) {
    if (bound_form == &form) return value;
  }
  return {};
}

double Match::scalar(const Scalar& pattern) const {
  check(static_cast<bool>(value(pattern)), "the scalar is part of the match");
  return uniform_value(value(pattern)).value_or(0);
}

const Ints& Match::axes(const Reduce& pattern) const {
  check(static_cast<bool>(value(pattern)), "the reduction is part of the match");
  return value(pattern).node().attributes().ints("axes");
}

std::optional<Match> at(Value root, const Pattern& pattern) {
  if (root.op() == Op::kBroadcast || root.is_map(ScalarFunction::kIdentity)) return std::nullopt;
  return Search(root).run(root, pattern);
}

}  // namespace camshaft::match
