#include "tools/npy.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/host_tensor.h"
#include "base/text.h"
#include "tools/shape_text.h"

namespace camshaft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<DType, std::string_view> kTypeCodes[] = {
    {DType::kBool, "b1"},   {DType::kInt8, "i1"},    {DType::kInt16, "i2"},   {DType::kInt32, "i4"},
    {DType::kInt64, "i8"},  {DType::kUInt8, "u1"},   {DType::kUInt16, "u2"},  {DType::kUInt32, "u4"},
    {DType::kUInt64, "u8"}, {DType::kFloat16, "f2"}, {DType::kFloat32, "f4"}, {DType::kFloat64, "f8"}};

/// How each element is stored.
struct Encoding {
  DType dtype = DType::kString;
  size_t item_bytes = 0;
  bool is_big_endian = false;
  bool is_utf32 = false;
};

/// The text of `key`'s value in the header, which is a Python dict, up to the first of `terminators`.
std::string_view field(std::string_view header, std::string_view key, std::string_view terminators) {
  const size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(" '(", colon + 1);
  const size_t end = header.find_first_of(terminators, start);
  if (end == std::string_view::npos) throw Error(fmt::format("its header has no {}", key));
  return header.substr(start, end - start);
}

Encoding parse_encoding(std::string_view description) {
  const std::string_view code = description.substr(std::min<size_t>(description.size(), 1));
  const bool is_big_endian = description.starts_with('>');
  for (const auto& [dtype, known] : kTypeCodes) {
    if (code == known) return {dtype, size_of(dtype), is_big_endian};
  }
  if (const bool is_utf32 = code.starts_with('U'); is_utf32 || code.starts_with('S')) {
    uint32_t length = 0;
    std::from_chars(code.begin() + 1, code.end(), length);
    if (length > 0) return {DType::kString, size_t{length} * (is_utf32 ? 4 : 1), is_big_endian, is_utf32};
  }
  throw Error(fmt::format("its element type \"{}\" is not supported", description),
              "save an array of plain numbers or strings, or for other types a TensorProto in a .pb file");
}

uint32_t read_number(std::string_view bytes, bool is_big_endian = false) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[is_big_endian ? i : bytes.size() - 1 - i]);
  }
  return number;
}

void append_utf8(std::string& text, uint32_t code_point) {
  constexpr uint8_t kLeadBits[] = {0, 0xc0, 0xe0, 0xf0};
  const int trailing = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeadBits[trailing] | code_point >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code_point >> 6 * i & 0x3f));
}

std::string decode_string(std::string_view item, const Encoding& encoding) {
  std::string text(encoding.is_utf32 ? "" : item);
  for (size_t i = 0; encoding.is_utf32 && i < item.size(); i += 4) {
    append_utf8(text, read_number(item.substr(i, 4), encoding.is_big_endian));
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

/// Where row-major element `position` lies in column-major order.
int64_t column_major_position(int64_t position, const Shape& shape) {
  int64_t result = 0;
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent) {
    result = result * *extent + position % *extent;
    position /= *extent;
  }
  return result;
}

Tensor decode_elements(std::string_view data, const Shape& shape, const Encoding& encoding, bool is_column_major) {
  const int64_t count = element_count(shape);
  const size_t size = encoding.item_bytes;
  if (data.size() / size < static_cast<size_t>(count)) throw Error("it is truncated", "copy the file again");
  Tensor tensor(encoding.dtype, shape);
  auto* const elements = static_cast<char*>(tensor.data());
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view item = data.substr((is_column_major ? column_major_position(i, shape) : i) * size, size);
    if (encoding.dtype == DType::kString) {
      tensor.elements<std::string>()[i] = decode_string(item, encoding);
    } else if (encoding.dtype == DType::kBool) {
      elements[i] = item[0] != 0 ? 1 : 0;
    } else if (encoding.is_big_endian) {
      std::reverse_copy(item.begin(), item.end(), elements + i * size);
    } else {
      std::memcpy(elements + i * size, item.data(), size);
    }
  }
  return tensor;
}

Tensor decode(std::string_view bytes) {
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (bytes.size() < kLengthOffset + 4 || !bytes.starts_with(kMagic)) {
    throw Error("it is not a .npy file", "write it with numpy.save()");
  }
  const size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
  const std::string_view rest = bytes.substr(kLengthOffset + length_bytes);
  const std::string_view header = rest.substr(0, read_number(bytes.substr(kLengthOffset, length_bytes)));
  const Encoding encoding = parse_encoding(field(header, "descr", "'"));
  return decode_elements(rest.substr(header.size()), parse_shape(field(header, "shape", ")")), encoding,
                         field(header, "fortran_order", ",}").starts_with("True"));
}

std::string encode_header(std::string_view description, const Shape& shape) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{})}}", description,
                                   join(shape), shape.size() == 1 ? "," : "");
  // With the ten bytes before it and a newline, it fills a multiple of 64.
  header.resize((header.size() + 11 + 63) / 64 * 64 - 11, ' ');
  header += '\n';
  return fmt::format("{}\x01{}{}{}{}", kMagic, '\0', static_cast<char>(header.size()),
                     static_cast<char>(header.size() >> 8), header);
}

/// As bytes, each padded to the longest. ONNX's strings are UTF-8, but nothing ensures that.
std::string encode_strings(const Tensor& tensor) {
  size_t longest = 1;
  for (const std::string& text : tensor.elements<std::string>()) longest = std::max(longest, text.size());
  std::string bytes = encode_header(fmt::format("|S{}", longest), tensor.shape());
  for (const std::string& text : tensor.elements<std::string>()) bytes.append(text).append(longest - text.size(), '\0');
  return bytes;
}

}  // namespace

Tensor decode_npy(std::string_view bytes, std::string_view name) {
  try {
    return decode(bytes);
  } catch (const Error& error) {
    const Diagnostic& problem = error.diagnostics().front();
    throw Error(fmt::format("cannot read {}: {}", name, problem.cause), problem.remedy);
  }
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return encode_strings(tensor);
  std::string description = fmt::format("|V{}", size_of(tensor.dtype()));
  for (const auto& [dtype, code] : kTypeCodes) {
    if (dtype == tensor.dtype()) description = fmt::format("<{}", code);
  }
  std::string bytes = encode_header(description, tensor.shape());
  if (tensor.element_count() != 0) bytes.append(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  return bytes;
}

}  // namespace camshaft
