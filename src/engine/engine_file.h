#pragma once

#include <camshaft/options.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "engine/plan_store.h"
#include "ir/model.h"
#include "onnx/named_weights.h"

namespace camshaft {

/// What plans were made for. It serves messages only: each plan's key says where it is valid.
struct PlannedFor {
  std::string release;
  bool is_gpu = false;
  std::string device;
};

/// What an engine file holds beside its model.
struct EngineRecord {
  BuildOptions options;
  std::optional<PlannedFor> planned_for;
  Plans plans;
  /// Of a refittable engine.
  std::shared_ptr<const SplitModel> source = {};
  /// What exporter_prefix() found when the engine was loaded, to be written back.
  std::string exporter_prefix = {};
};

struct EngineFile {
  Model model;
  EngineRecord record;
};

/// What stands before the engine, if anything: Ultralytics writes a JSON object there, after its length.
std::string_view exporter_prefix(std::string_view bytes);

/// Whether `path` is a regular file that starts as an engine file does.
bool is_engine_file(const std::string& path);

void write_engine_file(const Model& model, const EngineRecord& record,
                       const std::function<void(std::string_view)>& write);
/// Checks every checksum and verifies the graph. The weights stay in `file`, which is aligned to 64 bytes. Errors call
/// it `name`.
EngineFile read_engine_file(const SharedBytes& file, std::string_view name);

}  // namespace camshaft
