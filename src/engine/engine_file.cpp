#include "engine/engine_file.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/hash.h"
#include "engine/header_codec.h"
#include "engine/planner.h"
#include "engine/ports.h"
#include "ir/verify.h"

namespace camshaft {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

constexpr std::string_view kMagic = "CAMSHAFT";
/// Every version from the first to the one that is written has been released, and stays readable.
constexpr uint64_t kFirstFormatVersion = 1;
constexpr uint64_t kFormatVersion = 1;
constexpr std::string_view kRebuild = "copy the file again, or build it again from the ONNX model";

/// The start of the file. The header follows it, and then, aligned, the data.
struct Preamble {
  std::array<char, kMagic.size()> magic{};
  uint64_t version = 0;
  uint64_t header_bytes = 0;
  uint64_t header_checksum = 0;
  uint64_t file_bytes = 0;
  std::array<uint64_t, 3> reserved{};
};
static_assert(sizeof(Preamble) == kBlobAlignment);

size_t json_prefix_size(std::string_view bytes) {
  uint32_t length = 0;
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{') return 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  return length + sizeof length < bytes.size() ? length + sizeof length : 0;
}

bool is_tensorrt_engine(std::string_view bytes) {
  const auto has_magic = [](std::string_view part) { return part.starts_with("ptrt") || part.starts_with("ftrt"); };
  return has_magic(bytes) || has_magic(bytes.substr(json_prefix_size(bytes)));
}

[[noreturn]] void fail_foreign(std::string_view bytes, std::string_view name) {
  const auto fail = [&](std::string_view what, std::string_view remedy) {
    return Error(fmt::format("{} {}", name, what), std::string(remedy));
  };
  constexpr std::string_view kBuild = "make an engine from the ONNX model, with `camshaft build` or camshaft.build()";
  if (bytes.empty()) throw fail("is empty", kRebuild);
  if (kMagic.starts_with(bytes.substr(0, kMagic.size()))) throw fail("is truncated", kRebuild);
  if (is_tensorrt_engine(bytes)) throw fail("is a TensorRT engine, a closed format that Camshaft cannot read", kBuild);
  if (bytes.starts_with("version https://git-lfs"))
    throw fail("is a Git LFS pointer, not an engine", "run `git lfs pull`");
  // A ModelProto starts with its field 1, the IR version.
  if (bytes.front() == '\x08') throw fail("looks like an ONNX model, not an engine", kBuild);
  throw fail("is not a Camshaft engine file", kBuild);
}

Preamble read_preamble(std::string_view bytes, std::string_view name) {
  if (bytes.size() < sizeof(Preamble) || !bytes.starts_with(kMagic)) fail_foreign(bytes, name);
  Preamble preamble;
  std::memcpy(&preamble, bytes.data(), sizeof preamble);
  if (preamble.version < kFirstFormatVersion) {
    throw Error(fmt::format("{} is corrupt: no release wrote format version {}", name, preamble.version),
                std::string(kRebuild));
  }
  if (preamble.version > kFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this release reads versions up to {}", name,
                            preamble.version, kFormatVersion),
                "upgrade Camshaft, or build the engine again from the ONNX model");
  }
  if (bytes.size() < preamble.file_bytes) {
    throw Error(fmt::format("{} is truncated: it has {} of its {} bytes", name, bytes.size(), preamble.file_bytes),
                std::string(kRebuild));
  }
  return preamble;
}

void verify_ports(const Model& model) {
  size_t parameters = 0;
  for (const Port& input : model.inputs) parameters += parameter_count_of(input);
  size_t results = 0;
  for (const Port& output : model.outputs) results += result_count_of(output);
  if (model.deferred) results = model.deferred->needs.size();
  if (parameters != model.graph->parameters().size() || results != model.graph->results().size()) {
    throw Error("its inputs and outputs do not match its graph");
  }
}

EngineFile read_contents(const SharedBytes& file, const Preamble& preamble) {
  if (file.bytes.size() != preamble.file_bytes) throw Error("it is longer than it was written");
  const std::string_view header = file.bytes.substr(sizeof preamble, preamble.header_bytes);
  const size_t data_offset = align_for_blob(sizeof preamble + header.size());
  if (data_offset > file.bytes.size() || hash_bytes(header.data(), header.size()) != preamble.header_checksum) {
    throw Error("its header does not match its checksum");
  }
  EngineFile contents = decode_header(header, {file.bytes.substr(data_offset), file.owner});
  check_options(contents.record.options);
  verify_graph(*contents.model.graph);
  verify_ports(contents.model);
  return contents;
}

}  // namespace

std::string_view exporter_prefix(std::string_view bytes) {
  const size_t size = json_prefix_size(bytes);
  return bytes.substr(0, bytes.substr(size).starts_with(kMagic) ? size : 0);
}

bool is_engine_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const SharedBytes file = map_file(path);
  return file.bytes.substr(exporter_prefix(file.bytes).size()).starts_with(kMagic);
}

void write_engine_file(const Model& model, const EngineRecord& record,
                       const std::function<void(std::string_view)>& write) {
  BlobWriter blobs;
  std::string header = encode_header(model, record, blobs);
  Preamble preamble{.version = kFormatVersion,
                    .header_bytes = header.size(),
                    .header_checksum = hash_bytes(header.data(), header.size())};
  kMagic.copy(preamble.magic.data(), kMagic.size());
  header.resize(align_for_blob(header.size()));
  preamble.file_bytes = sizeof preamble + header.size() + blobs.size_bytes();
  write(record.exporter_prefix);
  write({reinterpret_cast<const char*>(&preamble), sizeof preamble});
  write(header);
  blobs.write_to(write);
}

EngineFile read_engine_file(const SharedBytes& file, std::string_view name) {
  const Preamble preamble = read_preamble(file.bytes, name);
  try {
    return read_contents(file, preamble);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.cause = fmt::format("{} is corrupt, or from a later release: {}", name, diagnostic.cause);
    diagnostic.remedy = kRebuild;
    throw Error(std::move(diagnostic));
  }
}

}  // namespace camshaft
