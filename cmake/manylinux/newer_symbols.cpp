// What conda-forge's libraries need beyond GCC 7's runtime, and no static library can supply. See RuntimeShim.cmake.
#include <pthread.h>

#include <condition_variable>

// GCC 12 gave it a new version. The old runtime has the name, so the linker would not take it from libstdc++.a.
void std::condition_variable::wait(std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(native_handle(), lock.mutex()->native_handle());
}

// libgcc.a hides its symbols. This goes through float, so as not to call itself.
extern "C" double __extendhfdf2(_Float16 half) {
  const volatile float single = half;
  return single;
}
