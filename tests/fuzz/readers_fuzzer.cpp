// Reads the input as a .npy file, a .npz file, a .pb tensor, or the text of shape options, as its start suggests.
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "base/host_tensor.h"
#include "fuzz/harness.h"
#include "onnx/tensor_file.h"
#include "tools/npy.h"
#include "tools/npz.h"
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

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = view_of(data, size);
  expect_result_or_refusal([&] {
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
