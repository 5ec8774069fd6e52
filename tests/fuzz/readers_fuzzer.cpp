// Reads the input as a .npy file, a .npz file, a .pb tensor, or the text of shape options, as its start suggests. A
// first byte that is a Tag names another reader for the rest.
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "base/host_tensor.h"
#include "calibration_table.h"
#include "calls/builtin.h"
#include "engine/engine_file.h"
#include "fuzz/harness.h"
#include "onnx/tensor_file.h"
#include "tensorrt/engine_notes.h"
#include "tools/npy.h"
#include "tools/npz.h"
#include "tools/quantize/calibration_cache.h"
#include "tools/shape_text.h"

using namespace camshaft;
using namespace camshaft::fuzz;

namespace {

std::string path_of_file_holding(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    report_finding("the input could not be written to a file");
  }
  return "/proc/self/fd/" + std::to_string(file);
}

void read_and_rewrite_npy(std::string_view bytes) {
  const Tensor tensor = decode_npy(bytes, "the input");
  if (!identical(decode_npy(encode_npy(tensor), "the copy"), tensor))
    report_finding("an array changes when it is saved");
}

void read_shape_options(std::string_view text) {
  std::vector<std::string> options(1);
  for (const char character : text) {
    if (character == '\n') {
      options.emplace_back();
    } else {
      options.back() += character;
    }
  }
  parse_shape_hints(options);
}

void read_image(std::string_view bytes) {
  Tensor file(DType::kUInt8, {std::ssize(bytes)});
  bytes.copy(static_cast<char*>(file.data()), bytes.size());
  calls::decode_image({}, {&file, 1});
}

void read_notes(std::string_view text) {
  const size_t line_end = std::min(text.find('\n'), text.size());
  BuildOptions options;
  const bool gives_values = text.starts_with(' ');
  options.notes[gives_values ? "tensorrt.shape_values" : "tensorrt.profiles"] = text.substr(0, line_end);
  options.notes["tensorrt.settings"] = text.substr(line_end);
  tensorrt::EngineNotes::read(options).write(options);
}

/// make_seeds.py has the same numbers.
enum class Tag : char { kTextModel = 1, kImage, kCalibrationCache, kCalibrationTable, kNotes, kExporterPrefix };

bool read_tagged(Tag tag, std::string_view bytes) {
  switch (tag) {
    case Tag::kTextModel: Engine::build_from_bytes(bytes, {}, impatient_cpu()); return true;
    case Tag::kImage: read_image(bytes); return true;
    case Tag::kCalibrationCache: calibration_cache_of({}, parse_calibration_cache(bytes).ranges); return true;
    case Tag::kCalibrationTable: ort::read_calibration_table(path_of_file_holding(bytes), false); return true;
    case Tag::kNotes: read_notes(bytes); return true;
    case Tag::kExporterPrefix: exporter_prefix(bytes); return true;
  }
  return false;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = view_of(data, size);
  expect_result_or_refusal([&] {
    if (!bytes.empty() && read_tagged(static_cast<Tag>(bytes.front()), bytes.substr(1))) return;
    if (bytes.starts_with('\x93')) {
      read_and_rewrite_npy(bytes);
    } else if (bytes.starts_with('P')) {
      read_npz(path_of_file_holding(bytes));
    } else if (bytes.starts_with('\x08')) {
      read_tensor_file(path_of_file_holding(bytes));
    } else {
      read_shape_options(bytes);
    }
  });
  return 0;
}
