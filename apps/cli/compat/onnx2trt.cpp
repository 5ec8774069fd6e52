#include <camshaft/camshaft.h>
#include <fmt/format.h>
#include <getopt.h>

#include <vector>

#include "base/files.h"
#include "compat/foreign_commands.h"
#include "onnx/import.h"
#include "onnx/model_stamp.h"
#include "output_file.h"
#include "protected_files.h"
#include "terminal.h"

namespace camshaft::cli {
namespace {

enum ExitStatus {
  kDone = 0,
  kBuildFailed = 1,
  kCannotWrite = 250,
  kParseError = 251,
  kNoModel = 253,
  kBadPrecision = 254,
  kWrongUsage = 255
};

constexpr std::string_view kUsage = R"(Usage: onnx2trt MODEL.onnx [OPTION]...
  -o FILE     Write a Camshaft engine. Without this, the model is only parsed
  -d 32|16    Precision: float32 with TF32, or float16
  -b N, -w N  Accepted, and not needed: any batch runs, and memory is planned exactly
  -l, -g      Accepted
  -v, -q      Say more, or less
  -V, -h      Show the version, or this
)";

struct Failure {
  ExitStatus status;
  std::string message;
};

struct Request {
  std::string model;
  std::string engine;
  Precision precision = Precision::kTf32;
  int verbosity = 0;
};

/// Calls `work`, giving any Error this exit status.
template <class Work>
auto failing_with(ExitStatus status, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Failure{status, error.what()};
  }
}

void apply_option(int letter, std::string_view value, Request& request) {
  switch (letter) {
    case 'o': request.engine = value; break;
    case 'd':
      if (value != "16" && value != "32") throw Failure{kBadPrecision, fmt::format("-d takes 32 or 16, not {}", value)};
      request.precision = value == "16" ? Precision::kFp16 : Precision::kTf32;
      break;
    case 'v': ++request.verbosity; break;
    case 'q': --request.verbosity; break;
    case 'b':
    case 'w':
    case 'l':
    case 'g': break;
    case 'V': throw Failure{kDone, fmt::format("onnx2trt, by Camshaft {}", version())};
    case 'h': throw Failure{kDone, std::string(kUsage)};
    case '?': throw Failure{kWrongUsage, fmt::format("an option is unknown, or lacks its value\n{}", kUsage)};
    default:
      throw Failure{kWrongUsage, fmt::format("-{} is not supported: `camshaft simplify` rewrites an ONNX model, and "
                                             "`camshaft inspect` shows one",
                                             static_cast<char>(letter))};
  }
}

Request parse(std::span<const std::string> arguments) {
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  const auto argc = static_cast<int>(argv.size());
  Request request;
  constexpr option kLongOptions[] = {{"help", no_argument, nullptr, 'h'}, {}};
  for (int letter = 0;
       (letter = getopt_long(argc, argv.data(), "o:b:w:d:t:T:m:O:pFlgvqVh", kLongOptions, nullptr)) != -1;) {
    apply_option(letter, optarg != nullptr ? optarg : "", request);
  }
  if (argc - optind != 1) throw Failure{kWrongUsage, fmt::format("name exactly one model\n{}", kUsage)};
  request.model = argv[optind];
  return request;
}

std::string banner(const std::string& path) {
  const ModelStamp stamp = read_model_stamp(path);
  return fmt::format(
      "{0:-<64}\nInput filename:   {1}\nONNX IR version:  0.0.{2}\nOpset version:    {3}\nProducer name:    {4}\n"
      "Producer version: {5}\n{0:-<64}",
      "", path, stamp.ir_version, stamp.opset, stamp.producer_name, stamp.producer_version);
}

void convert(const Request& request) {
  const auto say = [&](std::string_view text) {
    if (request.verbosity >= 0) fmt::print("{}\n", text);
  };
  if (request.verbosity > 0) set_log_level(LogLevel::kInfo);
  say(failing_with(kNoModel, [&] { return banner(request.model); }));
  say("Parsing model");
  try {
    import_onnx_file(request.model);
  } catch (const Error& error) {
    throw Failure{kParseError, fmt::format("While parsing {}", error.what())};
  }
  if (!request.engine.empty()) {
    protect_model(request.model);
    failing_with(kCannotWrite, [&] { check_output_path(request.engine); });
    const Engine engine =
        failing_with(kBuildFailed, [&] { return Engine::build(request.model, {.precision = request.precision}); });
    if (engine.device().is_cpu() && request.verbosity >= 0) note("No GPU is usable, so the engine is built on the CPU");
    say("Writing TensorRT engine to " + request.engine);
    failing_with(kCannotWrite, [&] { without_interruption([&] { engine.save(request.engine); }); });
  }
  say("All done");
}

}  // namespace

int run_onnx2trt(std::span<const std::string> arguments) {
  try {
    convert(parse(arguments));
    return kDone;
  } catch (const Failure& failure) {
    if (failure.status == kDone) {
      fmt::print("{}\n", failure.message);
    } else {
      note(failure.status == kParseError ? failure.message : "ERROR: " + failure.message);
    }
    return failure.status;
  }
}

}  // namespace camshaft::cli
