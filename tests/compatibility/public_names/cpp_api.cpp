// Uses every name of the C++ API as released. It is compiled and linked, and never run.
#include <camshaft/camshaft.h>
#include <camshaft/plugin_helpers.h>

using namespace camshaft;

/// Its arguments are all of this type.
template <class T, class... Others>
void have_type(const T&, const Others&...) {
  static_assert((std::is_same_v<T, Others> && ...));
}

void element_types(DType dtype) {
  using enum DType;
  have_type<DType>(kFloat32, kUInt8, kInt8, kUInt16, kInt16, kInt32, kInt64, kString, kBool, kFloat16, kFloat64,
                   kUInt32, kUInt64, kBFloat16, kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kUInt4,
                   kInt4, kFloat4E2M1, kFloat8E8M0, kUInt2, kInt2);
  have_type<size_t>(size_of(dtype));
  have_type<std::string_view>(name_of(dtype));
  have_type<std::optional<DType>>(dtype_named("bool"), dtype_numbered(1));
}

void tensors(DType dtype, const Shape& shape, void* data, const std::shared_ptr<const void>& owner) {
  const Device device{.kind = Device::Kind::kCuda, .index = 1};
  have_type<bool>(device.is_cpu(), device == Device{Device::Kind::kCpu});
  const Tensor tensor(dtype, shape, data, owner, device);
  have_type<Tensor>(Tensor(), Tensor(dtype, shape), Tensor(dtype, shape, data), tensor.reshaped(shape));
  have_type(dtype, tensor.dtype());
  have_type<std::vector<int64_t>>(shape, tensor.shape());
  have_type<int>(tensor.rank());
  have_type(device, tensor.device());
  have_type<int64_t>(tensor.element_count());
  have_type<size_t>(tensor.size_bytes());
  have_type(data, tensor.data());
  have_type(owner, tensor.owner());
  have_type<std::span<float>>(tensor.elements<float>());
}

void values(const Tensor& tensor, const std::vector<Tensor>& sequence) {
  const IoValue value = tensor;
  have_type<std::map<std::string, IoValue>>(NamedValues{{"absent", IoValue()}, {"list", IoValue(sequence)}});
  have_type<bool>(value.has_value(), value.is_tensor(), value.is_sequence());
  have_type(tensor, value.tensor());
  have_type(sequence, value.sequence());
  have_type<std::string>(type_string(IoSpec{.name = "x",
                                            .dtype = DType::kBool,
                                            .shape = std::vector{Extent{.size = -1, .name = "n"}},
                                            .is_sequence = false,
                                            .is_optional = false,
                                            .is_read_on_host = false}));
}

void errors() {
  const Diagnostic diagnostic{.node = "", .op_type = "", .opset = 1, .cause = "", .details = {""}, .remedy = ""};
  const Error error("cause", "remedy");
  have_type<Error>(Error("cause"), Error(diagnostic), Error(std::vector{diagnostic}));
  have_type<std::runtime_error>(error);
  have_type<std::vector<Diagnostic>>(error.diagnostics());
  have_type<std::string>(to_string(diagnostic));
}

void machine(const DeviceInfo& info, const Finding& finding, RuntimeOptions& runtime) {
  set_device(runtime, "sm_86");
  have_type<std::optional<int>>(runtime.architecture);
  have_type<std::string>(to_string(info.device), info.description, finding.subject, finding.found, finding.remedy);
  have_type<std::optional<Device>>(parse_device("auto"));
  have_type<std::vector<DeviceInfo>>(devices());
  have_type<std::vector<Finding>>(examine_system());
  have_type<std::string_view>(version());
  load_plugin("path");
}

void building(const std::string& text) {
  have_type<Precision>(Precision::kFp32, Precision::kTf32, Precision::kBf16,
                       parse_precision(name_of(Precision::kFp16)));
  const BuildOptions build{.precision = Precision::kFp16,
                           .shapes = {ShapeHint{{"x", {1}}}},
                           .effort = 1,
                           .tuning_limit_seconds = 1,
                           .notes = {{"key", "text"}},
                           .keep_fp32 = {"node"},
                           .outputs = {"logits"}};
  const RuntimeOptions runtime{.device = Device{},
                               .threads = 1,
                               .specialize_repeated_shapes = false,
                               .progress = ProgressCallback([](std::string_view, int64_t, int64_t) {}),
                               .check_overflow = false};
  have_type<Engine>(Engine::build(text), Engine::build(text, build, runtime), Engine::build_from_bytes(text),
                    Engine::build_from_bytes(text, build, runtime, text), Engine::load(text),
                    Engine::load(text, runtime), Engine::load_from_bytes(text), Engine::load_from_bytes(text, runtime));
}

void refitting(const Engine& engine, const std::string& text, const std::map<std::string, Tensor>& weights) {
  const BuildOptions build{.refittable = true, .overridable = {text}};
  have_type<std::vector<IoSpec>>(engine.weights());
  have_type<Engine>(engine.refit(weights), engine.refit(weights, ProgressCallback()), engine.refit_from_onnx(text),
                    engine.refit_from_bytes(text), engine.refit_from_bytes(text, text, ProgressCallback()));
}

void sequences(const Engine& engine, const NamedValues& named, const std::vector<IoValue>& inputs) {
  const BuildOptions build{.state = {{"past", "present"}}, .finds_state = true};
  Sequence first(engine);
  Sequence sequence = engine.start();
  have_type<std::vector<IoSpec>>(sequence.inputs(), sequence.outputs(), sequence.state_inputs());
  have_type(inputs, sequence.run(inputs));
  have_type(named, sequence.run(named), sequence.state());
  have_type<std::vector<StepReport>>(engine.sequence_steps());
  sequence.reset();
  sequence.reset(named);
  sequence.context().synchronize();
}

void quantizing(const std::string& path, const RuntimeOptions& runtime) {
  using enum RangeMethod;
  have_type(kBest, kMinMax, kPercentile, parse_range_method(name_of(kEntropy)));
  have_type(Precision::kFp8);
  have_type(WeightFormat::kFloat, WeightFormat::kFp8, WeightFormat::kInt8,
            parse_weight_format(name_of(WeightFormat::kInt4)));
  const BuildOptions build{.precision = Precision::kInt8, .weights = WeightFormat::kFloat};
  const Calibration calibration{.sample_count = 1,
                                .read_sample = [](size_t) { return NamedValues(); },
                                .ranges = kBest,
                                .max_error = 1,
                                .cache = ""};
  const auto [engine, report] = CalibratedEngine(build_calibrated(path, build, calibration, runtime));
  have_type<Engine>(engine, build_calibrated(path, build, calibration).engine);
  have_type<QuantizationReport>(report, quantize_model(path, path, build),
                                quantize_model(path, path, build, calibration, runtime));
  const QuantizationReport::Layer& layer = report.layers[0];
  have_type<std::string>(layer.name, layer.op_type, layer.reason, report.cache);
  have_type<std::optional<double>>(report.error);
  have_type<std::optional<RangeMethod>>(report.ranges);
}

void engines(const Engine& engine, const std::vector<Shape>& shapes) {
  engine.save("path");
  engine.wait_for_tuning();
  have_type<std::string>(engine.to_bytes(), engine.device_name(), engine.device_description());
  have_type<std::vector<IoSpec>>(engine.inputs(), engine.outputs());
  have_type<int>(engine.input_index("x"), engine.output_index("y"));
  have_type<std::vector<std::optional<Shape>>>(engine.output_shapes(shapes));
  have_type<BuildOptions>(engine.build_options());
  have_type<Device>(engine.device());
  have_type<std::vector<StepReport>>(engine.steps());
  have_type<size_t>(engine.weight_bytes());
}

void contexts(const Engine& engine, const std::vector<IoValue>& inputs, const NamedValues& named,
              const std::vector<Tensor>& buffers) {
  using enum OutputOptions::Placement;
  have_type(kLikeInputs, kHost, kDevice);
  const OutputOptions options{.placement = kHost,
                              .allocate = [](int, DType, const Shape&) { return std::optional<Tensor>(); }};
  Context first(engine);
  Context context = std::move(first);
  have_type(inputs, context.run(inputs), context.run(inputs, options), context.run_into(inputs, buffers));
  const std::span<const IoValue> viewed = inputs;
  const IoValue array[1] = {};
  have_type(inputs, context.run(viewed), context.run(array), context.run(Span<const IoValue>(inputs)));
  have_type(inputs, context.run({inputs.data(), inputs.size()}),
            context.run_into({inputs.begin(), inputs.end()}, buffers));
  have_type(named, context.run(named), context.run(named, options));
  context.set_stream(context.stream());
  context.release_to(nullptr);
  context.synchronize();
  context.set_interrupt_check([] {});
  context.copy(context.to_device(buffers[0]), context.to_host(buffers[0]));
  have_type<std::vector<double>>(context.time(inputs, 1), context.time([] {}, 1));
  have_type<std::vector<StepReport>>(context.profile(inputs), context.profile(inputs, 1));
  have_type<size_t>(context.peak_memory_bytes());
}

void reports(const StepReport& step, const StepReport::OnnxNode& node) {
  have_type<std::string>(step.kind, step.operation, step.results, step.precision, step.tactic, node.name, node.op_type);
  have_type<double>(step.milliseconds, step.bytes, step.flops, step.floor_milliseconds);
  have_type<int>(step.depth, step.reads[0]);
  have_type<int64_t>(step.calls);
  have_type(node, step.nodes[0]);
}

void infer(const plugin::Inference& inference) {
  const plugin::Attributes attributes = inference.attributes();
  have_type<bool>(attributes.has("a"), inference.has_input(0));
  have_type<plugin::Tensor>(attributes.tensor("a"));
  have_type<float>(attributes.real("a"));
  have_type<std::string>(attributes.text("a"));
  have_type<size_t>(inference.output_count());
  const plugin::Dim n = inference.input(0).dims[0];
  have_type(n, n + 1, n - 1, n * 2, n / 2, min(n, 1), max(n, 1), less_equal(n, 1),
            inference.number(attributes.integer("a")));
  inference.set_output(0, plugin::Type{.dtype = plugin::dtype_of<float>(), .dims = {n}});
  inference.set_workspace_bytes(inference.element_count(inference.input(0)));
  inference.require(equal(n, 1), "cause");
}

void run(const plugin::Call& call) {
  const plugin::Tensor tensor = call.input(0);
  have_type(tensor, call.output(0));
  have_type<plugin::Attributes>(call.attributes());
  have_type<bool>(call.has_input(0));
  have_type<size_t>(call.output_count());
  have_type<void*>(call.workspace(), call.stream());
  have_type<CamshaftTensor>(tensor.raw());
  have_type<int>(tensor.rank());
  have_type<int64_t>(tensor.extent(-1), tensor.element_count());
  have_type<float*>(tensor.data<float>());
}

CAMSHAFT_PLUGIN(plugin::make_operator<infer, run, run>("domain", "Name", 1))

int main() {}
