// The two halves of an import, for the tools that work between them.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "onnx/protobuf.h"
#include "onnx/scope.h"

namespace camshaft {

/// `look`, if given, sees the main graph's values once every node has been tried, even if the import then fails.
Model import_model(ModelSyntax syntax, const std::function<void(const Scope&)>& look = {});

}  // namespace camshaft
