#include "sequence.h"

#include "numpy_arrays.h"

namespace camshaft::python {

PythonSequence::PythonSequence(std::shared_ptr<ContextPool> pool)
    : pool_(std::move(pool)),
      sequence_(std::make_shared<Sequence>(pool_->engine())),
      inputs_(sequence_->inputs()),
      outputs_(sequence_->outputs()),
      state_(sequence_->state_inputs()) {
  sequence_->context().set_interrupt_check(check_signals_now_and_then);
}

void PythonSequence::call(Exchange& exchange, const std::function<void()>& work) {
  if (is_busy_) throw Error("another thread is using the sequence", "start a sequence for each thread");
  is_busy_ = true;
  const std::shared_ptr<void> done(nullptr, [this](void*) { is_busy_ = false; });
  exchange.set_producer({sequence_, &sequence_->context()});
  if (const StreamChoice stream = exchange.borrowings().stream) sequence_->context().set_stream(*stream);
  without_gil(work);
}

nb::dict PythonSequence::run(nb::handle given, std::optional<uintptr_t> stream) {
  Exchange exchange(to_stream(stream));
  const std::vector<IoValue> inputs = exchange.take_inputs(given, inputs_);
  std::vector<IoValue> outputs;
  call(exchange, [&] { outputs = sequence_->run(inputs); });
  return exchange.give_outputs(outputs, outputs_, pool_);
}

void PythonSequence::reset(nb::handle state) {
  Exchange exchange;
  const std::vector<IoValue> values = exchange.take_inputs(state, state_);
  NamedValues named;
  for (size_t i = 0; i < values.size(); ++i) named[state_.specs.at(i).name] = values[i];
  call(exchange, [&] { sequence_->reset(named); });
}

nb::dict PythonSequence::state() {
  Exchange exchange;
  NamedValues values;
  call(exchange, [&] { values = sequence_->state(); });
  nb::dict by_name;
  for (const auto& [name, value] : values) by_name[to_python(name)] = to_numpy(value.tensor());
  return by_name;
}

}  // namespace camshaft::python
