// How far an engine's numbers are from the model's.
#pragma once

#include <camshaft/engine.h>

#include <vector>

#include "ir/model.h"
#include "reference/interpreter.h"

namespace camshaft {

/// The relative error beyond which an engine of this precision is taken to be wrong.
double default_tolerance(Precision precision);

/// norm(actual - expected) / norm(expected), or the plain norm if that is zero. Infinite if the shapes differ, or if a
/// NaN, an infinity, a string or the bits of a narrow type do.
double relative_error(const Tensor& actual, const Tensor& expected);
/// For a sequence, the largest among its elements.
double relative_error(const IoValue& actual, const IoValue& expected);
int64_t count_non_finite(const Tensor& tensor);

/// The model's outputs, by the reference interpreter. The inputs are checked as an engine checks them.
std::vector<IoValue> reference_outputs(const Model& model, std::span<const IoValue> inputs);

}  // namespace camshaft
