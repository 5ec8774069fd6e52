#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace camshaft {

/// A failure leaves no partial file, and harms no existing one.
inline void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace camshaft
