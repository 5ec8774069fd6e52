#pragma once

#include <camshaft/engine.h>

#include <string>
#include <vector>

#include "base/files.h"
#include "onnx/import.h"
#include "onnx/model_importer.h"
#include "onnx/protobuf.h"

namespace camshaft {

/// An ONNX model for tools that read it more than once.
struct ModelSource {
  std::string path;  ///< Empty if the model is given as bytes.
  std::string_view bytes;
  std::string data_folder;           ///< For the external data of one that is.
  std::vector<std::string> outputs;  ///< As in BuildOptions.

  Model import() const { return import_model(read()); }

  Engine build(const BuildOptions& options, const RuntimeOptions& runtime) const {
    return path.empty() ? Engine::build_from_bytes(bytes, options, runtime, data_folder)
                        : Engine::build(path, options, runtime);
  }

  ModelSyntax read(Reading reading = Reading::kToImport) const {
    return path.empty() ? read_model_bytes(bytes, data_folder, reading, outputs)
                        : read_model_file(path, reading, outputs);
  }
};

/// One value for each of a model's inputs, on the host, in the order of its ports.
using InputSet = std::vector<IoValue>;

}  // namespace camshaft
