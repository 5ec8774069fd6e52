#include "onnx/wrong_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <limits>

namespace camshaft {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
  std::string_view remedy;
};

constexpr std::string_view kExportFromTorch = "load it in PyTorch and export it with torch.onnx.export";
constexpr std::string_view kUnpack = "unpack it, and pass the .onnx file inside";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint",
     "export a checkpoint with torch.onnx.export; unpack any other archive"},
    {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint", kExportFromTorch},
    {0, "\x1f\x8b", "a gzip archive", kUnpack},
    {257, "ustar", "a tar archive", kUnpack},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {4, "TFL3", "a TensorFlow Lite model", "convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own format", "pass the .onnx file that it was made from"},
    {0, "GGUF", "a GGUF file", "export the original model to ONNX"},
    {0, "ftrt", "a TensorRT engine", "pass the .onnx file that it was built from"},
    {6, "\0\0{\""sv, "a safetensors file, which holds weights but no graph", kExportFromTorch},
};

bool is_markup(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string_view::npos && bytes[first] == '<';
}

}  // namespace

Error explain_wrong_file(std::string_view bytes, std::string_view source) {
  if (bytes.empty()) return Error(fmt::format("{} is empty", source), "download or export the model again");
  for (const Signature& signature : kSignatures) {
    if (bytes.substr(std::min(signature.offset, bytes.size())).starts_with(signature.bytes)) {
      return Error(fmt::format("{} is not an ONNX model: it is {}", source, signature.kind),
                   std::string(signature.remedy));
    }
  }
  if (is_markup(bytes)) {
    return Error(fmt::format("{} is not an ONNX model: it is an HTML or XML page", source),
                 "the download failed or needs a login: fetch the raw file, not the page about it");
  }
  if (bytes.size() > std::numeric_limits<int32_t>::max()) {
    return Error(fmt::format("{} is over 2 GB, which is more than an ONNX file can hold", source),
                 "save the weights apart: onnx.save(model, path, save_as_external_data=True)");
  }
  constexpr char kIrVersionTag = 0x08;  // Writers put this field first.
  if (bytes.front() == kIrVersionTag) {
    return Error(
        fmt::format("{} begins like an ONNX model, but is truncated or damaged ({} bytes)", source, bytes.size()),
        "compare its size with the original's, and download or copy it again");
  }
  return Error(fmt::format("{} is not an ONNX model", source), "pass a .onnx file, such as torch.onnx.export writes");
}

}  // namespace camshaft
