// Commands that follow another tool's syntax, output and exit statuses. A link of that name starts them too.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace camshaft::cli {

/// Each takes the whole command line, starting with its own name, and gives the exit status.
int run_trtexec(std::span<const std::string> arguments);
int run_onnx2trt(std::span<const std::string> arguments);

struct ForeignCommand {
  std::string_view name;
  std::string_view summary;
  int (*run)(std::span<const std::string> arguments);
};

inline constexpr ForeignCommand kForeignCommands[] = {
    {"trtexec", "Build and measure, with the flags of TensorRT's trtexec", run_trtexec},
    {"onnx2trt", "Build, with the flags of onnx2trt", run_onnx2trt},
};

}  // namespace camshaft::cli
