#pragma once

#include <camshaft/context.h>

#include <memory>
#include <vector>

namespace camshaft {

/// Steps of a model that carries state from each to the next, such as a decoder's key-value cache. The state stays on
/// the engine's device. Many sequences may share an engine, and one thread uses each at a time.
class Sequence {
 public:
  /// Fails if the engine was built without state.
  explicit Sequence(const Engine& engine);
  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  /// The engine's, without those of the state.
  const std::vector<IoSpec>& inputs() const;
  const std::vector<IoSpec>& outputs() const;
  /// The engine's inputs that are state.
  const std::vector<IoSpec>& state_inputs() const;

  /// Takes one step, and waits for it. If it fails, the state is as it was. Outputs are on the device if any input is.
  std::vector<IoValue> run(Span<const IoValue> inputs);
  NamedValues run(const NamedValues& inputs);

  /// Starts again from copies of these values. State that is left out starts as zeros, with no past positions.
  void reset(const NamedValues& state = {});
  /// A copy on the host of each part of the state that has a value yet.
  NamedValues state();

  /// For its stream and its interrupt check. Its own runs are not for callers.
  Context& context();

 private:
  class Steps;
  std::unique_ptr<Steps> steps_;
};

}  // namespace camshaft
