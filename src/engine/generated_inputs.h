#pragma once

#include <camshaft/io.h>
#include <camshaft/options.h>

#include <span>
#include <string>
#include <vector>

namespace camshaft {

/// The `fixed` shapes, and for each other input of known rank, `batch` where its first axis varies and `length` where
/// another does.
ShapeHint shapes_at(std::span<const IoSpec> inputs, const ShapeHint& fixed, int64_t batch, int64_t length);

/// Makes up a value, the same each time, for each required input that `values` lacks. Floats are uniform in [0, 1), and
/// integers are 1, which is nearly always a valid index, mask or size.
///
/// A size that varies is taken from `shapes` or from the other inputs, and failing that is 1. Gives the names of the
/// sizes that were so guessed.
std::vector<std::string> generate_missing_inputs(std::span<const IoSpec> inputs, const ShapeHint& shapes,
                                                 NamedValues& values);

}  // namespace camshaft
