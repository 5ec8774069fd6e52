#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"

namespace camshaft {

/// Both fail with every obstacle that they find.
Model import_onnx_file(const std::string& path);
/// External data is looked for in `folder`, and refused if that is empty.
Model import_onnx_bytes(std::string_view bytes, const std::string& folder = {});

}  // namespace camshaft
