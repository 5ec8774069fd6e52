#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"

namespace camshaft {

/// Both fail with every obstacle that they find. `outputs` are as in BuildOptions.
Model import_onnx_file(const std::string& path, std::span<const std::string> outputs = {});
/// External data is looked for in `folder`, and refused if that is empty.
Model import_onnx_bytes(std::string_view bytes, const std::string& folder = {});

/// Imports the rest of a model for one specialization_key(). Its inputs are plain tensors, one for each of `results`.
Model import_deferred(const Deferred& deferred, std::span<const Tensor> results);

/// Runs a model on the reference interpreter, through any deferred parts. Values are in the order of the ports.
std::vector<PortValue> interpret_model(const Model& model, std::span<const PortValue> inputs);

/// The operators that the importer knows, as a Markdown table.
std::string operator_table();
/// Whether that table has an operator of this name, in any domain.
bool lists_operator(std::string_view name);

}  // namespace camshaft
