#include "engine/overwrite_guard.h"

#include <camshaft/error.h>
#include <fcntl.h>
#include <unistd.h>

#include "engine/blobs.h"

namespace camshaft {

OverwriteGuard::OverwriteGuard(std::string path, SharedBytes mapping)
    : path_(std::move(path)),
      mapping_(std::move(mapping)),
      preamble_(mapping_.bytes.substr(0, kBlobAlignment)),
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)),
      size_bytes_(lseek(descriptor_, 0, SEEK_END)) {}

OverwriteGuard::~OverwriteGuard() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OverwriteGuard::check() const {
  // The size comes first, since reading past the end of the file is fatal. The preamble's checksum covers the header,
  // which holds those of the weights.
  if (lseek(descriptor_, 0, SEEK_END) == size_bytes_ && mapping_.bytes.starts_with(preamble_)) return;
  throw Error(path_ + " was overwritten in place while it was loaded, and the engine reads its weights from it",
              "load it again. To replace a loaded engine's file, write another and rename it, as mv and save do");
}

}  // namespace camshaft
