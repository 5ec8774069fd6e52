#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// An input or output as the user knows it.
struct Port {
  /// The graph holds only tensors, so a sequence or optional stands in it as several consecutive ones.
  enum class Kind : uint8_t { kTensor, kSequence, kOptionalTensor, kOptionalSequence };
  std::string name;
  Kind kind = Kind::kTensor;
  DType dtype = DType::kFloat32;
  /// Absent if the rank is not known until run time. An input's extents are numbers or plain symbols.
  std::optional<Dims> dims;
};

/// An imported model: target-independent, and what the portable part of an engine file holds.
struct Model {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::unique_ptr<Graph> graph;
};

}  // namespace camshaft
