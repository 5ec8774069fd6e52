#pragma once

#include <sys/types.h>

#include <string>

#include "base/files.h"

namespace camshaft {

/// Notices that a mapped engine file has been overwritten in place, which would give wrong results or SIGBUS.
class OverwriteGuard {
 public:
  OverwriteGuard(std::string path, SharedBytes mapping);
  OverwriteGuard(const OverwriteGuard&) = delete;
  OverwriteGuard& operator=(const OverwriteGuard&) = delete;
  ~OverwriteGuard();

  /// Fails if the file has another size or holds another engine. It costs one system call.
  void check() const;

 private:
  std::string path_;
  SharedBytes mapping_;
  std::string preamble_;
  int descriptor_;
  off_t size_bytes_;
};

}  // namespace camshaft
