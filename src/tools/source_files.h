// Keeps a tool's outputs off the files that it reads.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/model_source.h"

namespace camshaft {

struct SourceFile {
  std::string path;
  std::string role;  ///< Such as "the model".
};

/// The model's own file, if it has one, and then those of its external data. A model that cannot be read has no data:
/// whatever else reads it says why.
std::vector<SourceFile> files_of(const ModelSource& model);

/// Fails if `output` is one of `sources`, by any name or link. Devices and pipes lose nothing, and pass.
void refuse_to_replace(const std::string& output, std::span<const SourceFile> sources);

}  // namespace camshaft
