#include <camshaft/sequence.h>

#include <algorithm>

#include "base/host_memory.h"
#include "engine/ports.h"
#include "engine/state_store.h"

namespace camshaft {
namespace {

const std::shared_ptr<PlannedEngine>& step_of(const Engine& engine) {
  const std::shared_ptr<PlannedEngine>& step = planned_of(engine).step_engine();
  if (!step) {
    throw Error("the engine was built without state",
                "build it with state=\"auto\" or --state auto, or name the pairs");
  }
  return step;
}

/// Some of a model's inputs or outputs, with their positions among them all.
struct Selection {
  Selection(const std::vector<IoSpec>& all, const std::function<bool(int)>& is_chosen) {
    for (int position = 0; position < std::ssize(all); ++position) {
      if (!is_chosen(position)) continue;
      specs.push_back(all[position]);
      positions.push_back(position);
    }
  }

  std::vector<Port> ports_among(const std::vector<Port>& all) const {
    std::vector<Port> ports;
    for (const int position : positions) ports.push_back(all[position]);
    return ports;
  }

  std::vector<IoSpec> specs;
  std::vector<int> positions;
};

}  // namespace

class Sequence::Steps {
 public:
  explicit Steps(const Engine& given)
      : engine(given),
        step(*step_of(engine)),
        inputs(engine.inputs(), [&](int input) { return !is_state(&StatePart::input, input); }),
        outputs(engine.outputs(), [&](int output) { return !is_state(&StatePart::output, output); }),
        state(engine.inputs(), [&](int input) { return is_state(&StatePart::input, input); }),
        context(engine_of(step_of(engine))),
        store(step, context),
        checker_(inputs.ports_among(step.model().inputs), engine.device()) {}

  std::vector<IoValue> run(std::span<const IoValue> given) {
    if (engine.device().is_cpu()) planned_of(engine).check_file();
    checker_.check(given, symbol_values_);
    std::vector<IoValue> all(step.inputs().size());
    for (size_t i = 0; i < given.size(); ++i) all[inputs.positions[i]] = given[i];
    store.fill_inputs(all, checker_.bindings_of(symbol_values_));

    const auto is_on_device = [](const IoValue& value) {
      return value.is_tensor() && !value.tensor().device().is_cpu();
    };
    using Placement = OutputOptions::Placement;
    const bool stays_on_device = std::ranges::any_of(given, is_on_device);
    all = context.run(
        all, {.placement = stays_on_device ? Placement::kDevice : Placement::kHost,
              .allocate = [&](int output, DType, const Shape& shape) { return store.memory_for(output, shape); }});
    if (stays_on_device) context.synchronize();  // Only then is a bad index known. A run for the host has waited.
    store.advance(all);
    std::vector<IoValue> results;
    for (const int position : outputs.positions) results.push_back(std::move(all[position]));
    return results;
  }

  void reset(const NamedValues& values) {
    const std::vector<IoValue> ordered = in_input_order(state.specs, values);
    std::vector<std::optional<Tensor>> tensors(ordered.size());
    for (size_t i = 0; i < ordered.size(); ++i) {
      if (!ordered[i].has_value()) continue;
      SymbolValues unused;
      InputChecker({&planned_of(engine).model().inputs[state.positions[i]], 1}, engine.device())
          .check({&ordered[i], 1}, unused);
      tensors[i] = ordered[i].tensor();
    }
    store.load(tensors);
  }

  const Engine engine;
  const PlannedEngine& step;
  const Selection inputs;
  const Selection outputs;
  const Selection state;
  Context context;
  StateStore store;

 private:
  bool is_state(int StatePart::*side, int position) const {
    return std::ranges::count(step.state_layout().parts, position, side) > 0;
  }

  const InputChecker checker_;
  SymbolValues symbol_values_;
};

Sequence Engine::start() const { return Sequence(*this); }
std::vector<StepReport> Engine::sequence_steps() const { return engine_of(step_of(*this)).steps(); }

Sequence::Sequence(const Engine& engine) : steps_(std::make_unique<Steps>(engine)) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

const std::vector<IoSpec>& Sequence::inputs() const { return steps_->inputs.specs; }
const std::vector<IoSpec>& Sequence::outputs() const { return steps_->outputs.specs; }
const std::vector<IoSpec>& Sequence::state_inputs() const { return steps_->state.specs; }
Context& Sequence::context() { return steps_->context; }

std::vector<IoValue> Sequence::run(Span<const IoValue> inputs) {
  return reporting_lack_of_memory([&] { return steps_->run(inputs); });
}

NamedValues Sequence::run(const NamedValues& inputs) {
  std::vector<IoValue> results = run(in_input_order(this->inputs(), inputs));
  NamedValues named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

void Sequence::reset(const NamedValues& state) {
  reporting_lack_of_memory([&] { steps_->reset(state); });
}

NamedValues Sequence::state() {
  NamedValues values;
  for (size_t part = 0; part < state_inputs().size(); ++part) {
    const IoSpec& spec = state_inputs()[part];
    if (const std::optional<Tensor> value = steps_->store.read(part, spec.dtype)) values[spec.name] = *value;
  }
  return values;
}

}  // namespace camshaft
