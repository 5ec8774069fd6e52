// The two halves of an import, for the tools that work between them.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "onnx/scope.h"

namespace camshaft {

ModelSyntax read_model_file(const std::string& path);
/// External data is looked for in `folder`, and refused if that is empty.
ModelSyntax read_model_bytes(std::string_view bytes, const std::string& folder);

/// `look`, if given, sees the main graph's values once every node has been tried, even if the import then fails.
Model import_model(ModelSyntax syntax, const std::function<void(const Scope&)>& look = {});

}  // namespace camshaft
