#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <utility>
#include <vector>

#include "context_pool.h"
#include "python.h"

namespace camshaft::python {

class ArrayLibrary;

/// An output offered through Python's DLPack protocol.
struct DeviceArray {
  Tensor tensor;
  void* stream = nullptr;             ///< On which its elements become ready.
  std::shared_ptr<ContextPool> pool;  ///< It outlives the context, and so is the one to let go of the engine.
  std::shared_ptr<Context> producer;
};

/// What one run has taken from its caller.
struct Borrowings {
  StreamChoice stream;
  std::vector<nb::object> owners;
  /// Whether an input's memory belongs to another stream than the one that will read it.
  bool crosses_streams = false;
  /// The last library and GPU whose current stream was found to be `stream`, which need not be asked again.
  std::pair<const ArrayLibrary*, int> on_stream{};
};

/// An array's elements, ready on the run's stream.
struct LentArray {
  Tensor tensor;
  /// Whether its library may go on to use it on another stream. `home_stream` is that one, if it is known.
  bool crosses_streams = false;
  StreamChoice home_stream;
};

/// A library, other than NumPy, whose arrays speak DLPack. Where it has DLPack's C exchange API, as PyTorch does, the
/// usual case runs no Python code. Its adapter in camshaft/_dlpack.py does the rest.
class ArrayLibrary {
 public:
  /// Null if `value` does not speak DLPack.
  static const ArrayLibrary* of(nb::handle value);

  /// The array's elements, ready on the run's stream. If no stream has been chosen, a GPU array chooses its own.
  Tensor borrow(nb::handle array, Borrowings& borrowings) const;
  /// The same, but never a copy.
  LentArray borrow_writable(nb::handle array, Borrowings& borrowings) const;
  nb::object wrap(DeviceArray output) const;

 private:
  ArrayLibrary(nb::handle adapter, const DLPackExchangeAPI* api) : adapter_(adapter), api_(api) {}
  LentArray lend(nb::handle array, bool writable, Borrowings& borrowings) const;
  std::optional<Tensor> borrow_directly(nb::handle array, Borrowings& borrowings) const;
  /// Whether the library's current stream on `gpu` is the run's, which it becomes if the run has none.
  bool joins_stream(int gpu, Borrowings& borrowings) const;

  nb::handle adapter_;
  const DLPackExchangeAPI* api_;
};

}  // namespace camshaft::python
