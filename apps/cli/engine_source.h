#pragma once

#include <camshaft/engine.h>

#include <string>
#include <vector>

#include "command.h"

namespace camshaft::cli {

/// The model argument, with the device and build options that mean the same in every command.
class EngineSource {
 public:
  explicit EngineSource(int default_effort = BuildOptions{}.effort) { build_.effort = default_effort; }

  void declare(Options& options, const std::string& model_help = "An ONNX model or an engine file");

  const std::string& path() const { return path_; }
  std::vector<ShapeHint> shapes() const;
  /// For a command that reads the model before it has an engine.
  void load_plugins() const;
  BuildOptions build_options() const;
  RuntimeOptions runtime_options() const;
  bool names_precision() const { return !precision_.empty(); }
  void keep_in_fp32(const std::string& node) { build_.keep_fp32.push_back(node); }
  void skip_overflow_check() { skips_overflow_check_ = true; }

  /// These show progress, and say which device they took.
  Engine build() const { return open(path_, /*is_engine=*/false); }
  Engine load(const std::string& engine_path) const { return open(engine_path, /*is_engine=*/true); }
  Engine build_or_load() const;
  /// The same for an engine that `make` builds or loads.
  Engine open(const std::string& path, bool is_engine,
              const std::function<Engine(const BuildOptions&, const RuntimeOptions&)>& make) const;

 private:
  Engine open(const std::string& path, bool is_engine) const;

  std::string path_;
  std::string device_ = "auto";
  std::string precision_;
  std::string weights_;
  std::vector<std::string> state_;
  std::vector<std::string> shapes_;
  std::vector<std::string> plugins_;
  BuildOptions build_;
  int threads_ = 0;
  bool skips_overflow_check_ = false;
};

}  // namespace camshaft::cli
