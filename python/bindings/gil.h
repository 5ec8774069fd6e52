// Releasing and taking the GIL, in ways that a daemon thread survives when the interpreter exits.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace camshaft::python {

[[noreturn]] inline void wait_for_exit() {
  while (true) pause();
}

/// Before 3.14, Python calls pthread_exit() in a thread that wants the GIL while the interpreter exits. Unwinding C++
/// frames that way aborts the process, so the thread waits here instead, as later versions make it.
template <class Work>
auto unless_exiting(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  }
}

template <class Work>
auto without_gil(const Work& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      unless_exiting([this] { PyEval_RestoreThread(state); });
    }
  } const released;
  return work();
}

/// On any thread, whether or not it holds the GIL already.
template <class Work>
auto with_gil(const Work& work) {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) wait_for_exit();
  struct Held {
    PyGILState_STATE state = unless_exiting([] { return PyGILState_Ensure(); });
    ~Held() { PyGILState_Release(state); }
  } const held;
  return work();
}

}  // namespace camshaft::python
