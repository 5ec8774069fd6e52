// A network as TensorRT's interface shows it: layers that a program adds or a parser reads, and the tensors between.
#pragma once

#include <tensorrt/nvinfer/layer_enums.h>

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

#include "onnx/syntax.h"
#include "tensorrt/basics.h"

namespace camshaft::tensorrt {

using nvinfer1::LayerType;

class Lowering;
class Plugin;
struct Layer;

/// Enumerations and flags are integers. Weights are flat tensors.
using Setting = std::variant<int64_t, double, std::string, Ints, std::vector<double>, Tensor>;
/// By the names of TensorRT's Python attributes, such as "stride_nd".
using Settings = std::map<std::string, Setting, std::less<>>;

struct NetworkTensor {
  std::string name;
  std::string onnx_name;  ///< Empty unless it was parsed.
  Layer* producer = nullptr;
  std::optional<Tensor> constant;  ///< Of a parsed initializer.
  /// An input's type, or what the parsed model says of an output.
  std::optional<TypeSyntax> declared;
  /// What the engine binds it as, should it be an input or output.
  std::optional<DType> bound_dtype;
  uint32_t allowed_formats = 1;
  std::optional<std::pair<double, double>> dynamic_range;

  bool is_input() const { return producer == nullptr && !constant; }
};

struct Layer {
  LayerType type = LayerType::kIDENTITY;
  std::string name;
  std::vector<NetworkTensor*> inputs;  ///< An omitted one is null.
  std::vector<NetworkTensor*> outputs;
  Settings settings;
  std::optional<NodeSyntax> node;        ///< What a parsed layer computes. It then has no settings.
  std::vector<NetworkTensor*> captures;  ///< What that node's subgraphs read.
  std::shared_ptr<Plugin> plugin;
  std::optional<DType> precision;
  std::map<int, DType> output_types;
  /// A change that failed where no exception could say so. The network cannot be built with this layer.
  std::string lost_change;

  /// Fails if the layer has no such setting.
  const Setting& setting(std::string_view name) const;
};

struct NetworkOptions {
  uint32_t flags = 0;  ///< Of NetworkDefinitionCreationFlag.
  /// Whether every tensor has a first axis that the program does not see.
  bool has_implicit_batch = false;
  DType shape_dtype = DType::kInt64;  ///< What a shape layer gives.
};

/// It owns its layers and tensors, but not the memory of their weights. A layer's mistakes show when the type of its
/// output is asked for, or at the build, since its settings come one by one.
class Network {
 public:
  explicit Network(const NetworkOptions& options);
  ~Network();

  std::string name = "Unnamed Network 0";

  const NetworkOptions& options() const { return options_; }
  bool is_strongly_typed() const;
  std::deque<Layer>& layers() { return layers_; }
  const std::deque<Layer>& layers() const { return layers_; }
  const std::deque<NetworkTensor>& tensors() const { return tensors_; }
  const std::vector<NetworkTensor*>& inputs() const { return inputs_; }
  const std::vector<NetworkTensor*>& outputs() const { return outputs_; }
  /// Of the parsed model, if there is one.
  const Opsets& opsets() const { return opsets_; }
  const Functions& functions() const { return functions_; }

  /// -1 is an extent that varies.
  NetworkTensor& add_input(const std::string& name, DType dtype, const Shape& shape);
  Layer& add_layer(LayerType type, std::vector<NetworkTensor*> inputs);
  /// The network keeps a clone. The last `shape_input_count` inputs only decide shapes.
  Layer& add_plugin(const Plugin& plugin, std::vector<NetworkTensor*> inputs, int shape_input_count = 0);
  /// A number for the setting "loop" of the loop's boundary layers.
  int add_loop() { return loop_count_++; }
  /// Fails with every obstacle to importing the model, and then leaves the network without inputs and outputs.
  void parse(std::string_view onnx, const std::string& data_folder);
  void parse_file(const std::string& path);

  void mark_output(NetworkTensor& tensor);
  void unmark_output(NetworkTensor& tensor);
  bool is_output(const NetworkTensor& tensor) const;

  void set(Layer& layer, const std::string& name, Setting value);
  void set_input(Layer& layer, int position, NetworkTensor& tensor);
  /// Nothing resets it.
  void set_output_type(Layer& layer, int position, std::optional<DType> dtype);
  void set_shape(NetworkTensor& input, const Shape& shape);
  void set_dimension_name(NetworkTensor& input, int axis, const std::string& name);
  /// For refitting. False if no layer has these weights.
  bool name_weights(const void* values, const std::string& name);
  const std::map<const void*, std::string>& weight_names() const { return weight_names_; }

  /// Absent if even the rank shows only in a run.
  std::optional<Shape> shape_of(const NetworkTensor& tensor);
  DType computed_dtype_of(const NetworkTensor& tensor);
  /// The same, unless the tensor is to be bound as another.
  DType dtype_of(const NetworkTensor& tensor);
  /// Whether its elements decide an extent.
  bool is_shape_tensor(const NetworkTensor& tensor);

 private:
  NetworkTensor& add_tensor(std::string name, Layer* producer);
  void add_outputs(Layer& layer, int count);
  void take_model(ModelSyntax model);
  void require_own(const NetworkTensor* tensor) const;
  Lowering& lowering();

  NetworkOptions options_;
  std::deque<Layer> layers_;
  std::deque<NetworkTensor> tensors_;
  std::unordered_set<const NetworkTensor*> own_tensors_;
  std::vector<NetworkTensor*> inputs_;
  std::vector<NetworkTensor*> outputs_;
  Opsets opsets_;
  Functions functions_;
  std::map<const void*, std::string> weight_names_;
  int loop_count_ = 0;
  std::unique_ptr<Lowering> lowering_;
};

}  // namespace camshaft::tensorrt
