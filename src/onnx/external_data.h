#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"

namespace camshaft {

/// The files beside a model that hold its weights. Each is mapped once.
class ExternalData {
 public:
  /// Refuses every location.
  ExternalData() = default;
  static ExternalData in_folder(const std::string& folder);
  /// If the model is a symbolic link, links into its target's folder are followed too: download caches are laid out so.
  static ExternalData beside(const std::string& model_path);

  /// `size` bytes for the tensor `name`. Fails if `location` leaves the folder, or is absent or too short.
  SharedBytes read(const std::string& name, const std::string& location, uint64_t offset, uint64_t size);

  /// The files that have been read, with links resolved.
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::string resolve(const std::string& location) const;

  std::vector<std::string> folders_;          ///< With links resolved, in the order of search.
  std::map<std::string, SharedBytes> files_;  ///< By location.
  std::vector<std::string> paths_;
};

}  // namespace camshaft
