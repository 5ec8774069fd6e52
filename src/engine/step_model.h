// Rewrites a model with state as one step of a Sequence, whose caches are updated where they lie.
#pragma once

#include <map>
#include <string>

#include "ir/model.h"

namespace camshaft {

/// One tensor of the state. It has the same place among the step's inputs and outputs as among the model's.
struct StatePart {
  enum class Kind : uint8_t {
    kHeld,      ///< No output follows it.
    kReplaced,  ///< Each step writes the whole of the next value to other memory.
    kUpdated,   ///< The step's output is to be given the input's memory.
  };
  Kind kind = Kind::kHeld;
  int input = 0;
  int output = -1;
  DType stored = DType::kFloat32;  ///< A half type, if that is all that the model reads of it.
  /// The extents to start with, where the other inputs' shapes decide them.
  Dims first_dims;
  /// For a cache that grows: its entry in StateLayout::lengths. The step takes it with room to spare along `axis`.
  int length = -1;
  int axis = 0;
  bool reads_spare_rows = false;  ///< They are masked, but must be finite.
};

/// The number of rows in use, which caches that grow alike share. A step takes and gives it as the shape of an empty
/// tensor, [rows, 0]. These follow the model's own inputs and outputs.
struct CacheLength {
  Dim rows;
  Dim capacity;
  Dim growth;  ///< The most that a step adds.
};

struct StateLayout {
  std::vector<StatePart> parts;
  std::vector<CacheLength> lengths;
};

/// `model` is in its portable form, and `state` has been checked against it.
std::pair<Model, StateLayout> make_step_model(const Model& model, const std::map<std::string, std::string>& state);

}  // namespace camshaft
