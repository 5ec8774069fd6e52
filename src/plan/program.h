#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "plan/backend.h"

namespace camshaft {

struct Plan;

/// One piece of a program's work, for people.
struct StepInfo {
  enum class Kind : uint8_t {
    kKernel,   ///< Runs on the device.
    kView,     ///< Names memory that other steps have filled, and costs nothing.
    kShape,    ///< Arithmetic on shapes and conditions, done on the host without waiting for the device.
    kHost,     ///< Work on data that only the host can do.
    kControl,  ///< An If or Loop. The steps of its regions follow it, one level deeper.
    kReadDim,  ///< Turns data into a size, which waits for the device if the data is there.
  };
  Kind kind = Kind::kKernel;
  int depth = 0;          ///< How many regions enclose it.
  std::string operation;  ///< Such as "conv + add + max".
  Types results;
  Origins origins;
  /// Of a product's, convolution's or attention's operands, or else of the first result.
  std::optional<DType> precision;
  std::vector<int> reads;  ///< The steps whose results it needs, by position in the same list.
  std::string tactic;      ///< Kernel::likeliest_tactic().
};

/// Such as "kernel" or "host".
std::string_view name_of(StepInfo::Kind kind);

/// A graph compiled for one back end, for every shape that it allows. Immutable, and shared between threads.
/// An Executor runs it.
class Program {
 public:
  /// Works on a copy of `graph`. It allocates no device memory of its own and makes no stream.
  /// `options.cache` outlives the program.
  Program(const Graph& graph, std::shared_ptr<Backend> backend, const PlanOptions& options);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  Backend& backend() const { return *backend_; }
  /// The graph as the back end lowered it. Its parameters and results have the types of the original's.
  const Graph& graph() const { return *graph_; }
  const PlanOptions& options() const { return options_; }
  const Plan& plan() const { return *plan_; }

  /// In the order of running.
  std::vector<StepInfo> steps() const;
  /// The back end's count, or else the size of the distinct constants that the kernels read.
  size_t weight_bytes() const;
  /// Whether the host reads this input, so that passing it in device memory costs a wait.
  bool reads_on_host(int input) const;

 private:
  std::shared_ptr<Backend> backend_;
  std::unique_ptr<Graph> graph_;
  PlanOptions options_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace camshaft
