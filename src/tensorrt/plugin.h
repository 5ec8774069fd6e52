// Custom layers, whichever of TensorRT's plugin interfaces and languages they are written to, and their registry.
#pragma once

#include <tensorrt/nvinfer/layer_enums.h>

#include <compare>
#include <memory>
#include <optional>
#include <span>

#include "base/host_tensor.h"
#include "shape/dim.h"
#include "tensorrt/basics.h"

namespace camshaft {
struct NodeSyntax;
}

namespace camshaft::tensorrt {

struct PluginIdentity {
  std::string name;
  std::string version;
  std::string space;

  auto operator<=>(const PluginIdentity&) const = default;
};

struct PluginField {
  std::string name;
  nvinfer1::PluginFieldType type = nvinfer1::PluginFieldType::kUNKNOWN;
  int64_t length = 0;  ///< In elements.
  std::string bytes = {};

  static PluginField of(const std::string& name, const Tensor& tensor);
  /// Absent unless it holds numbers.
  std::optional<Tensor> tensor() const;
  /// Of one element, unless that is a Dims.
  static size_t size_of(nvinfer1::PluginFieldType type);
};

/// What an engine keeps of an IPluginV3.
struct SerializedFields {
  std::vector<PluginField> fields;
  int32_t tactic = 0;
};
std::string pack_fields(const SerializedFields& serialized);
SerializedFields unpack_fields(std::string_view packed);

/// A plugin's arithmetic on extents, recorded so that the engine can repeat it without the plugin.
class Formulas {
 public:
  using Formula = int64_t;
  using Shapes = std::vector<std::vector<Formula>>;

  Formula constant(int64_t value);
  Formula extent(int input, int axis);
  Formula combine(nvinfer1::DimensionOperation operation, Formula a, Formula b);
  std::optional<int64_t> constant_of(Formula formula) const;

  const Ints& record() const { return record_; }
  /// The value of each formula in a record.
  static Dims evaluate(const Ints& record, const std::vector<Dims>& inputs);

 private:
  Formula add(int64_t kind, int64_t a, int64_t b);
  Ints record_;
};

/// A plugin's inputs, and then its outputs.
struct PluginPorts {
  struct Port {
    DType dtype = DType::kFloat32;
    Shape shape;  ///< At the build, -1 is an extent that varies.
    Bounds bounds;
    void* address = nullptr;
  };
  std::vector<Port> all;
  int input_count = 0;

  int output_count() const { return static_cast<int>(all.size()) - input_count; }
};

/// Its functions fail by throwing an Error.
class Plugin {
 public:
  virtual ~Plugin() = default;
  virtual nvinfer1::LayerType layer_type() const = 0;
  virtual PluginIdentity identity() const = 0;
  virtual int output_count() const = 0;
  virtual std::shared_ptr<Plugin> clone() const = 0;
  /// Not null if Camshaft has an operator that does the plugin's work. None of the rest is called then.
  virtual const NodeSyntax* node() const { return nullptr; }

  virtual std::vector<DType> output_dtypes(const std::vector<DType>& inputs) = 0;
  virtual Formulas::Shapes output_shapes(const Formulas::Shapes& inputs, const Formulas::Shapes& shape_inputs,
                                         Formulas& formulas) = 0;
  /// In the linear format.
  virtual bool supports(const PluginPorts& ports) = 0;
  /// Gives the bytes of workspace that it needs at the greatest shapes.
  virtual size_t configure(const PluginPorts& ports) = 0;
  virtual std::string serialize() = 0;

  /// For one that PluginCreator::restore() made.
  virtual void enqueue(const PluginPorts& ports, bool have_shapes_changed, void* workspace, void* stream) = 0;
};

class PluginCreator {
 public:
  virtual ~PluginCreator() = default;
  virtual nvinfer1::LayerType layer_type() const { return nvinfer1::LayerType::kPLUGIN_V2; }
  virtual std::vector<PluginField> fields() = 0;
  virtual std::shared_ptr<Plugin> create(const std::string& layer_name, const std::vector<PluginField>& fields) = 0;
  /// From what Plugin::serialize() gave, and ready to run in one execution context.
  virtual std::shared_ptr<Plugin> restore(const std::string& layer_name, std::string_view serialized) = 0;
  /// Whether its plugins are Camshaft's own operators.
  virtual bool is_native() const { return false; }
};

/// False if the identity is taken, except by a native creator, which gives way.
bool register_creator(const PluginIdentity& identity, std::shared_ptr<PluginCreator> creator);
bool deregister_creator(const PluginIdentity& identity);
/// Null if there is none.
std::shared_ptr<PluginCreator> find_creator(const PluginIdentity& identity);
/// The same, but it fails.
std::shared_ptr<PluginCreator> require_creator(const PluginIdentity& identity);
std::map<PluginIdentity, std::shared_ptr<PluginCreator>> all_creators();
/// Registers creators for those of TensorRT's own plugins that Camshaft has operators for.
void register_native_creators(const std::string& space);

}  // namespace camshaft::tensorrt
