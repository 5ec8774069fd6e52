#pragma once

#include <optional>
#include <string>

#include "ir/model.h"

namespace camshaft {

/// Gives nothing if it can prove the model's rows independent, and otherwise the first obstacle to the proof.
///
/// A row is one position along the first axis of every input and output. Rows are independent if running on inputs
/// that were joined along that axis gives the joined outputs. The proof takes it that the inputs of a run all have
/// the same number of rows, and at least one.
std::optional<std::string> find_row_dependence(const Model& model);

}  // namespace camshaft
