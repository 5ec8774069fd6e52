#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "backends/cuda/families/hopper/source.h"
#include "harness.h"

namespace harness {
namespace {

using Keys = std::multimap<std::string, std::string>;

std::string text(const Keys& keys, const std::string& key, const std::string& otherwise) {
  return keys.contains(key) ? keys.find(key)->second : otherwise;
}

int64_t number(const Keys& keys, const std::string& key, int64_t otherwise) {
  return std::stoll(text(keys, key, std::to_string(otherwise)));
}

/// A key such as `taps` sets both axes, and `taps_h` one of them.
hopper::Axis read_axis(const Keys& keys, const std::string& axis) {
  const auto get = [&](const std::string& key, int64_t otherwise) {
    return number(keys, key + "_" + axis, number(keys, key, otherwise));
  };
  hopper::Axis result{
      .input = get("size", 1), .taps = get("taps", 1), .stride = get("stride", 1), .dilation = get("dilation", 1)};
  const int64_t span = (result.taps - 1) * result.dilation + 1;
  result.pad_before = get("pad", span / 2);
  result.output = (result.input + result.pad_before + get("pad_after", result.pad_before) - span) / result.stride + 1;
  return result;
}

hopper::Gemm read_gemm(const Keys& keys) {
  hopper::Gemm gemm;
  gemm.element = number(keys, "bf16", 0) != 0 ? hopper::Element::kBFloat16 : hopper::Element::kHalf;
  gemm.batch = number(keys, "batch", 1);
  gemm.m = number(keys, "m", 0);
  gemm.n = number(keys, "n", 0);
  gemm.k = number(keys, "k", 0);
  gemm.a_row_stride = gemm.b_row_stride = gemm.k + number(keys, "gap", 0);
  gemm.a_batch_stride = number(keys, "batched_a", 1) * gemm.m * gemm.a_row_stride;
  gemm.b_batch_stride = number(keys, "batched_b", 0) * gemm.n * gemm.b_row_stride;
  gemm.b_is_constant = gemm.b_batch_stride == 0;
  if (gemm.m == 0) {
    const hopper::Axis height = read_axis(keys, "h"), width = read_axis(keys, "w");
    gemm.convolution = {height, width, width.input * gemm.a_row_stride};
    gemm.m = height.output * width.output;
    gemm.a_batch_stride = height.input * gemm.convolution->line_stride;
    gemm.b_row_stride = height.taps * width.taps * gemm.k;
  }
  if (keys.contains("groups")) gemm.statistics = {number(keys, "groups", 1), number(keys, "channels", gemm.n), 1e-5f};
  return gemm;
}

Case read_case(const std::string& line, size_t candidate_count) {
  constexpr int kH100Multiprocessors = 132;
  std::istringstream words(line);
  Case test;
  words >> test.name;
  Keys keys;
  for (std::string word; words >> word;) keys.emplace(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  test.gemm = read_gemm(keys);
  test.epilogue = text(keys, "epilogue", "Bias");
  test.transform = text(keys, "transform", "");
  test.gemm.transforms_a = !test.transform.empty();
  test.bias_offset = static_cast<int>(number(keys, "offset", 0));
  test.gemm.epilogue_instructions = test.epilogue == "Gelu" ? 12 : test.epilogue == "Silu" ? 8 : 2;
  test.gemm.epilogue_bytes = test.epilogue == "Residual" ? 4 : 2;
  if (!hopper::supports(test.gemm)) throw std::runtime_error(test.name + " is not supported");
  for (const auto& [key, value] : keys) {
    if (key != "config") continue;
    test.configs.push_back(hopper::parse_config(value).value());
    if (!hopper::fits(test.gemm, test.configs.back())) throw std::runtime_error(value + " does not fit " + test.name);
  }
  if (test.configs.empty()) {
    test.configs = hopper::candidates(test.gemm, kH100Multiprocessors);
    test.configs.resize(std::min(test.configs.size(), candidate_count));
  }
  return test;
}

std::string head(hopper::Element element) {
  return std::string("#include \"prelude.cuh\"\nusing Element = ") +
         (element == hopper::Element::kHalf ? "Half" : "BFloat16") + ";\n#include \"kernels.cuh\"\n";
}

std::string compile(const std::string& source, const std::string& path) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "product.cu", 0, nullptr, nullptr));
  const char* options[] = {"-arch=sm_90a",
                           "-std=c++17",
                           "-default-device",
                           "-Isrc/backends/cuda/kernels",
                           "-Isrc/backends/cuda/families/hopper",
                           "-Ibench/hopper",
                           "-Xptxas=-warn-spills"};
  const nvrtcResult result = nvrtcCompileProgram(program, std::size(options), options);
  size_t size = 0;
  check(nvrtcGetProgramLogSize(program, &size));
  std::string log(size, '\0');
  check(nvrtcGetProgramLog(program, log.data()));
  if (size > 1) std::fprintf(stderr, "%s: %s\n", path.c_str(), log.c_str());
  check(result);
  check(nvrtcGetCUBINSize(program, &size));
  std::string image(size, '\0');
  check(nvrtcGetCUBIN(program, image.data()));
  check(nvrtcDestroyProgram(&program));
  return image;
}

}  // namespace

std::vector<Case> read_cases(const std::string& path, size_t candidate_count) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::vector<Case> cases;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && line[0] != '#') cases.push_back(read_case(line, candidate_count));
  }
  return cases;
}

std::string product_program(const Case& test, const hopper::Config& config) {
  const hopper::Source source = hopper::product_source(test.gemm, config, "fetch", "finish");
  const std::string transform = test.transform.empty() ? "" : "TRANSFORM_LAMBDAS(" + test.transform + ");\n  ";
  const char* defines = std::getenv("KERNEL_PROLOGUE");
  return (defines != nullptr ? defines : "") + ("\n" + head(test.gemm.element)) + source.preamble +
         "extern \"C\" __global__ void " + source.attributes + " run(" + source.parameter + ", Tensors tensors) {\n" +
         "  EPILOGUE_LAMBDAS(" + test.epilogue + ");\n  " + transform + source.call + "\n}\n";
}

std::string support_program(hopper::Element element) {
  const hopper::Source merge = hopper::merge_source();
  return head(element) + "#include \"reference.cuh\"\n" + merge.preamble + "extern \"C\" __global__ void " +
         merge.attributes + " merge(" + merge.parameter + ") { " + merge.call + " }\n";
}

std::string cubin(const std::string& program) {
  const char* folder = std::getenv("CUBIN_CACHE");
  if (folder == nullptr) return compile(program, "");
  const std::string path = folder + ("/" + std::to_string(std::hash<std::string>{}(program))) + ".cubin";
  if (std::ifstream file(path, std::ios::binary); file) return (std::ostringstream() << file.rdbuf()).str();
  const std::string image = compile(program, path);
  std::ofstream(path, std::ios::binary) << image;
  return image;
}

}  // namespace harness
