// The one symbol of CXXABI_1.3.15, for systems whose libstdc++ is older. See RuntimeShim.cmake.
#include <cxxabi.h>

#include <exception>

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
