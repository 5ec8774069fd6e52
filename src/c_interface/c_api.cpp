#include <camshaft/c_api.h>
#include <camshaft/camshaft.h>
#include <fmt/format.h>

#include <charconv>

#include "base/host_tensor.h"
#include "c_interface/tensors.h"
#include "onnx/import.h"

using namespace camshaft;  // NOLINT(google-build-using-namespace): C's names cannot be inside the namespace.

struct CamshaftError {
  std::string message;
};

struct CamshaftOptions {
  BuildOptions build;
  RuntimeOptions runtime;
  std::string data_folder;
  Calibration calibration;
};

struct CamshaftEngine {
  explicit CamshaftEngine(Engine built) : engine(std::move(built)) {
    for (const IoSpec& spec : engine.inputs()) inputs.push_back(describe_port(spec));
    for (const IoSpec& spec : engine.outputs()) outputs.push_back(describe_port(spec));
    for (const IoSpec& spec : weight_specs) weights.push_back(describe_port(spec));
  }

  CamshaftPort describe_port(const IoSpec& spec) {
    const auto dtype = static_cast<int32_t>(spec.dtype);
    if (!spec.shape) return {spec.name.c_str(), dtype, -1, nullptr};
    Shape& shape = shapes.emplace_back();
    for (const Extent& extent : *spec.shape) shape.push_back(extent.size);
    return {spec.name.c_str(), dtype, static_cast<int32_t>(shape.size()), shape.data()};
  }

  Engine engine;
  std::vector<IoSpec> weight_specs = engine.weights();
  std::deque<Shape> shapes;
  std::vector<CamshaftPort> inputs;
  std::vector<CamshaftPort> outputs;
  std::vector<CamshaftPort> weights;
};

struct CamshaftContext {
  Engine engine;
  Context context{engine};
  OutputOptions options;
  TensorExports outputs;
};

struct CamshaftSequence {
  Sequence sequence;
  TensorExports outputs;
};

namespace {

/// It needs no allocation, and is never freed.
CamshaftError out_of_memory{"out of memory"};

template <class Body>
CamshaftError* catching(const Body& body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const std::exception& error) {
      return new CamshaftError{error.what()};
    }
  } catch (...) {
    return &out_of_memory;
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw Error(fmt::format("the argument \"{}\" is null", name));
  return pointer;
}

template <class T>
std::span<T> span_at(T* first, size_t count, std::string_view name) {
  return {count > 0 ? required(first, name) : first, count};
}

/// Stores a new object in `result`, or null if making it fails.
template <class T, class Make>
CamshaftError* create(T** result, const Make& make) {
  return catching([&] {
    *required(result, "result") = nullptr;
    *result = new T{make()};
  });
}

const CamshaftOptions& or_defaults(const CamshaftOptions* options) {
  static const CamshaftOptions defaults;
  return options != nullptr ? *options : defaults;
}

std::string_view bytes_at(const void* data, size_t size) {
  return {static_cast<const char*>(required(data, "bytes")), size};
}

template <class T>
T parse_number(std::string_view name, std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= 0) return number;
  throw Error(fmt::format("the option \"{}\" is \"{}\"", name, text), "give a number that is not negative");
}

void set_option(CamshaftOptions& options, std::string_view name, std::string_view value) {
  if (name == "device") {
    set_device(options.runtime, value);
  } else if (name == "precision") {
    options.build.precision = parse_precision(value);
  } else if (name == "weights") {
    options.build.weights = parse_weight_format(value);
  } else if (name == "max-error") {
    options.calibration.max_error = parse_number<double>(name, value);
  } else if (name == "ranges") {
    options.calibration.ranges = parse_range_method(value);
  } else if (name == "state") {
    if (value != "auto")
      throw Error("the option \"state\" takes only \"auto\"", "name pairs with camshaft_options_add_state");
    options.build.finds_state = true;
  } else if (name == "threads") {
    options.runtime.threads = parse_number<int>(name, value);
  } else if (name == "effort") {
    options.build.effort = parse_number<int>(name, value);
  } else if (name == "tuning-limit") {
    options.build.tuning_limit_seconds = parse_number<double>(name, value);
  } else if (name == "check-overflow") {
    options.runtime.check_overflow = parse_number<int>(name, value) != 0;
  } else if (name == "refittable") {
    options.build.refittable = parse_number<int>(name, value) != 0;
  } else if (name == "overridable") {
    options.build.overridable.emplace_back(value);
  } else if (name == "data-folder") {
    options.data_folder = value;
  } else {
    throw Error(fmt::format("there is no option \"{}\"", name),
                "use device, precision, weights, max-error, ranges, state, threads, effort, tuning-limit, "
                "check-overflow, refittable, overridable or data-folder");
  }
}

const CamshaftPort* list_ports(const std::vector<CamshaftPort>* ports, size_t* count) {
  if (count != nullptr) *count = ports != nullptr ? ports->size() : 0;
  return ports != nullptr ? ports->data() : nullptr;
}

/// `work` turns the inputs into `expected_count` outputs, which `exports` keeps.
template <class Work>
void run(std::span<const CamshaftTensor> inputs, std::span<CamshaftTensor> outputs, size_t expected_count,
         TensorExports& exports, const Work& work) {
  if (outputs.size() != expected_count) {
    throw Error(fmt::format("there is room for {} outputs, but the engine has {}", outputs.size(), expected_count));
  }
  std::vector<IoValue> values;
  for (const CamshaftTensor& input : inputs)
    values.push_back(input.dtype == CAMSHAFT_ABSENT ? IoValue() : tensor_from_c(input));
  // The last run's outputs are kept until this one has ended, since they may be its inputs.
  const std::vector<IoValue> results = work(values);
  exports = {};
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_sequence()) throw Error("the C API cannot return a sequence", "use the C++ or Python API");
    outputs[i] = results[i].has_value() ? exports.add(results[i].tensor()) : CamshaftTensor{};
  }
}

}  // namespace

const char* camshaft_version() {
  static const std::string text(version());
  return text.c_str();
}

const char* camshaft_error_message(const CamshaftError* error) {
  return error != nullptr ? error->message.c_str() : "";
}

void camshaft_error_free(CamshaftError* error) {
  if (error != &out_of_memory) delete error;
}

CamshaftError* camshaft_load_plugin(const char* path) {
  return catching([&] { load_plugin(required(path, "path")); });
}

CamshaftError* camshaft_options_create(CamshaftOptions** options) {
  return create(options, [] { return CamshaftOptions(); });
}

CamshaftError* camshaft_options_set(CamshaftOptions* options, const char* name, const char* value) {
  return catching([&] { set_option(*required(options, "options"), required(name, "name"), required(value, "value")); });
}

CamshaftError* camshaft_options_set_shape(CamshaftOptions* options, const char* input, const int64_t* shape,
                                          int32_t rank) {
  return catching([&] {
    std::vector<ShapeHint>& hints = required(options, "options")->build.shapes;
    const std::string name = required(input, "input");
    Shape extents = shape_from_c(shape, rank);
    hints.resize(1);
    hints.front()[name] = std::move(extents);
  });
}

CamshaftError* camshaft_options_add_output(CamshaftOptions* options, const char* tensor) {
  return catching([&] { required(options, "options")->build.outputs.emplace_back(required(tensor, "tensor")); });
}

CamshaftError* camshaft_options_add_state(CamshaftOptions* options, const char* input, const char* output) {
  return catching(
      [&] { required(options, "options")->build.state[required(input, "input")] = required(output, "output"); });
}

void camshaft_options_free(CamshaftOptions* options) { delete options; }

CamshaftError* camshaft_engine_build(const char* onnx_path, const CamshaftOptions* options, CamshaftEngine** engine) {
  const CamshaftOptions& given = or_defaults(options);
  return create(engine, [&] { return Engine::build(required(onnx_path, "onnx_path"), given.build, given.runtime); });
}

CamshaftError* camshaft_engine_build_from_bytes(const void* onnx, size_t size, const CamshaftOptions* options,
                                                CamshaftEngine** engine) {
  const CamshaftOptions& given = or_defaults(options);
  return create(engine, [&] {
    return Engine::build_from_bytes(bytes_at(onnx, size), given.build, given.runtime, given.data_folder);
  });
}

CamshaftError* camshaft_engine_load(const char* path, const CamshaftOptions* options, CamshaftEngine** engine) {
  return create(engine, [&] { return Engine::load(required(path, "path"), or_defaults(options).runtime); });
}

CamshaftError* camshaft_engine_load_from_bytes(const void* bytes, size_t size, const CamshaftOptions* options,
                                               CamshaftEngine** engine) {
  return create(engine, [&] { return Engine::load_from_bytes(bytes_at(bytes, size), or_defaults(options).runtime); });
}

CamshaftError* camshaft_engine_save(const CamshaftEngine* engine, const char* path) {
  return catching([&] { required(engine, "engine")->engine.save(required(path, "path")); });
}

void camshaft_engine_free(CamshaftEngine* engine) { delete engine; }

const CamshaftPort* camshaft_engine_inputs(const CamshaftEngine* engine, size_t* count) {
  return list_ports(engine != nullptr ? &engine->inputs : nullptr, count);
}

const CamshaftPort* camshaft_engine_outputs(const CamshaftEngine* engine, size_t* count) {
  return list_ports(engine != nullptr ? &engine->outputs : nullptr, count);
}

CamshaftDevice camshaft_engine_device(const CamshaftEngine* engine) {
  return to_c(engine != nullptr ? engine->engine.device() : Device());
}

const CamshaftPort* camshaft_engine_weights(const CamshaftEngine* engine, size_t* count) {
  return list_ports(engine != nullptr ? &engine->weights : nullptr, count);
}

CamshaftError* camshaft_engine_refit(const CamshaftEngine* engine, const char* const* names,
                                     const CamshaftTensor* weights, size_t count, CamshaftEngine** refitted) {
  return create(refitted, [&] {
    std::map<std::string, Tensor> named;
    for (size_t i = 0; i < count; ++i) {
      named[required(required(names, "names")[i], "name")] = tensor_from_c(required(weights, "weights")[i]);
    }
    return required(engine, "engine")->engine.refit(named);
  });
}

CamshaftError* camshaft_engine_refit_from_onnx(const CamshaftEngine* engine, const char* onnx_path,
                                               CamshaftEngine** refitted) {
  return create(refitted,
                [&] { return required(engine, "engine")->engine.refit_from_onnx(required(onnx_path, "onnx_path")); });
}

CamshaftError* camshaft_quantize(const char* onnx_path, const char* output_path, const CamshaftOptions* options,
                                 const CamshaftTensor* samples, size_t tensor_count) {
  return catching([&] {
    CamshaftOptions chosen = options != nullptr ? *options : CamshaftOptions();
    const std::vector<Port> inputs = import_onnx_file(required(onnx_path, "onnx_path"), chosen.build.outputs).inputs;
    if (tensor_count > 0 && (inputs.empty() || tensor_count % inputs.size() != 0)) {
      throw Error(fmt::format("{} tensors are no whole number of samples for {} inputs", tensor_count, inputs.size()));
    }
    chosen.calibration.sample_count = tensor_count == 0 ? 0 : tensor_count / inputs.size();
    chosen.calibration.read_sample = [&](size_t sample) {
      NamedValues values;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const CamshaftTensor& tensor = required(samples, "samples")[sample * inputs.size() + i];
        if (tensor.dtype != CAMSHAFT_ABSENT) values[inputs[i].name] = tensor_from_c(tensor);
      }
      return values;
    };
    quantize_model(onnx_path, required(output_path, "output_path"), chosen.build, chosen.calibration, chosen.runtime);
  });
}

CamshaftError* camshaft_context_create(const CamshaftEngine* engine, CamshaftContext** context) {
  return create(context, [&] { return required(engine, "engine")->engine; });
}

void camshaft_context_free(CamshaftContext* context) { delete context; }

CamshaftError* camshaft_context_run(CamshaftContext* context, const CamshaftTensor* inputs, size_t input_count,
                                    CamshaftTensor* outputs, size_t output_count) {
  return catching([&] {
    CamshaftContext& self = *required(context, "context");
    run(span_at(inputs, input_count, "inputs"), span_at(outputs, output_count, "outputs"), self.engine.outputs().size(),
        self.outputs, [&](const std::vector<IoValue>& values) { return self.context.run(values, self.options); });
  });
}

CamshaftError* camshaft_sequence_create(const CamshaftEngine* engine, CamshaftSequence** sequence) {
  return create(sequence, [&] { return required(engine, "engine")->engine.start(); });
}

void camshaft_sequence_free(CamshaftSequence* sequence) { delete sequence; }

CamshaftError* camshaft_sequence_run(CamshaftSequence* sequence, const CamshaftTensor* inputs, size_t input_count,
                                     CamshaftTensor* outputs, size_t output_count) {
  return catching([&] {
    CamshaftSequence& self = *required(sequence, "sequence");
    run(span_at(inputs, input_count, "inputs"), span_at(outputs, output_count, "outputs"),
        self.sequence.outputs().size(), self.outputs,
        [&](const std::vector<IoValue>& values) { return self.sequence.run(values); });
  });
}

CamshaftError* camshaft_sequence_reset(CamshaftSequence* sequence, const char* const* names,
                                       const CamshaftTensor* state, size_t count) {
  return catching([&] {
    NamedValues values;
    for (size_t i = 0; i < count; ++i)
      values[required(required(names, "names")[i], "names")] = tensor_from_c(required(state, "state")[i]);
    required(sequence, "sequence")->sequence.reset(values);
  });
}

CamshaftError* camshaft_context_set_allocator(CamshaftContext* context, CamshaftAllocator allocator, void* user_data) {
  const auto allocate = [=](int output, DType dtype, const Shape& shape) -> std::optional<Tensor> {
    if (dtype == DType::kString) return std::nullopt;
    CamshaftTensor tensor{
        .dtype = static_cast<int32_t>(dtype), .rank = static_cast<int32_t>(shape.size()), .shape = shape.data()};
    allocator(user_data, output, element_count(shape) * size_of(dtype), &tensor);
    return tensor.data != nullptr ? std::optional(tensor_from_c(tensor)) : std::nullopt;
  };
  return catching([&] {
    required(context, "context")->options = {};
    if (allocator != nullptr) context->options.allocate = allocate;
  });
}

CamshaftError* camshaft_context_set_stream(CamshaftContext* context, void* stream) {
  return catching([&] { required(context, "context")->context.set_stream(stream); });
}

CamshaftError* camshaft_context_synchronize(CamshaftContext* context) {
  return catching([&] { required(context, "context")->context.synchronize(); });
}
