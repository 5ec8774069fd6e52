#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// An input or output as the user knows it.
///
/// The graph holds only tensors, so a port may stand in it as several consecutive ones. A sequence is two: its
/// elements, flattened and joined, and an int64 table with a row of extents for each, filled out with -1. An input
/// tensor of unknown rank is two: its elements and its extents. An optional puts a bool scalar before its content.
struct Port {
  enum class Kind : uint8_t { kTensor, kSequence, kOptionalTensor, kOptionalSequence };
  std::string name;
  Kind kind = Kind::kTensor;
  DType dtype = DType::kFloat32;
  /// Absent for a sequence, or if the rank is not known until run time. An input's extents are numbers or plain
  /// symbols.
  std::optional<Dims> dims;
  /// For a weight that a run may override: what stands in if it does not.
  std::optional<Tensor> default_value = {};

  bool is_sequence() const { return kind == Kind::kSequence || kind == Kind::kOptionalSequence; }
  bool is_optional() const { return kind == Kind::kOptionalTensor || kind == Kind::kOptionalSequence; }
};

/// What passes through a port: one tensor, the elements of a sequence, or nothing for an empty optional.
using PortValue = std::optional<std::vector<Tensor>>;

/// Appends the graph's arguments for an input. A plain tensor is passed on untouched, wherever it is. The others must
/// be on the host, and are checked against the port.
void append_arguments(const Port& input, const PortValue& value, std::vector<Tensor>& arguments);
/// How many of the graph's results an output takes.
int result_count_of(const Port& output);
/// An output, from its result_count_of() results, which must be on the host unless it is a plain tensor.
PortValue output_value(const Port& output, std::span<const Tensor> results);

/// The part of a model that cannot be imported until the run, because a value decides a rank or an attribute.
struct Deferred {
  /// What the import needs to know of one of the graph's results, beside its type and rank. Engine files hold these.
  enum class Need : uint8_t { kNothing, kShape, kValue };
  std::string onnx;             ///< A model that takes the graph's results, then the weights.
  std::vector<Tensor> weights;  ///< Kept apart, so that they are neither copied nor held to protobuf's size limit.
  std::vector<Need> needs;      ///< One for each of the graph's results.
};

/// Equal for two runs exactly when one import serves both. Results whose value is needed must be on the host.
std::string specialization_key(const Deferred& deferred, std::span<const Tensor> results);

/// An imported model: target-independent, and what the portable part of an engine file holds.
///
/// With `deferred`, the graph's results are not yet the outputs. They are the arguments, as they stand, of the graph of
/// the Model that import_deferred() makes from them, which may defer in turn. The last graph's results are the outputs.
struct Model {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::unique_ptr<Graph> graph;
  std::optional<Deferred> deferred;
};

}  // namespace camshaft
