#pragma once

#include <memory>

#include "plan/program.h"
#include "reference/interpreter.h"
#include "tools/model_source.h"

namespace camshaft {

/// One run of an engine, which can be repeated to see the values inside it.
class EngineRun {
 public:
  EngineRun(const Engine& engine, const InputSet& inputs);

  /// The one that the engine has for these shapes.
  const Program& program() const { return *program_; }
  const Tensors& arguments() const { return arguments_; }
  /// The results of the kernels, which pass through memory. Those inside loops and branches are left out.
  const Values& stored_values() const { return stored_; }

  /// The numbers of these values of the program's graph, on the host. One that a kernel never stores is given as the
  /// kernel has it, unrounded. Elements that the graph leaves unspecified are zero, as the interpreter's are.
  ValueMap<Tensor> read(const Values& values) const;

 private:
  Engine engine_;
  std::shared_ptr<const Program> program_;
  Tensors arguments_;
  Values stored_;
};

}  // namespace camshaft
