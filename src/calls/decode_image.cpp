#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <charconv>
#include <cstring>
#include <memory>

#include "calls/builtin.h"

namespace camshaft::calls {
namespace {

/// A few bytes of header can claim any size.
constexpr int64_t kMostPixels = int64_t{1} << 28;

[[noreturn]] void fail_to_decode(std::string_view format, std::string_view reason) {
  throw Error(fmt::format("the {} image cannot be decoded: {}", format, reason), "check the file, or save it as PNG");
}

Tensor blank_image(std::string_view format, int64_t height, int64_t width, int64_t channels = 3) {
  if (height < 1 || width < 1 || height > kMostPixels / width) {
    fail_to_decode(format, fmt::format("it claims {} by {} pixels", width, height));
  }
  return {DType::kUInt8, {height, width, channels}};
}

/// Repeats a gray image's one channel, or drops a fourth.
Tensor as_rgb(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  Tensor rgb(DType::kUInt8, {image.shape()[0], image.shape()[1], 3});
  const uint8_t* source = image.elements<uint8_t>().data();
  const std::span<uint8_t> target = rgb.elements<uint8_t>();
  for (size_t i = 0; i < target.size(); i += 3, source += channels) {
    for (int channel = 0; channel < 3; ++channel) target[i + channel] = source[channels == 1 ? 0 : channel];
  }
  return rgb;
}

const uint8_t* bytes_of(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }

Tensor decode_jpeg(std::string_view file) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto require = [&](bool succeeded) {
    if (!succeeded) fail_to_decode("JPEG", tj3GetErrorStr(decoder.get()));
  };
  require(decoder && tj3DecompressHeader(decoder.get(), bytes_of(file), file.size()) == 0);
  Tensor image =
      blank_image("JPEG", tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH));
  require(tj3Decompress8(decoder.get(), bytes_of(file), file.size(), image.elements<uint8_t>().data(), 0, TJPF_RGB) ==
          0);
  return image;
}

Tensor decode_png(std::string_view file) {
  png_image header{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&header, png_image_free);
  if (png_image_begin_read_from_memory(&header, file.data(), file.size()) == 0) fail_to_decode("PNG", header.message);
  // Read as RGB, a translucent image would be blended with a background.
  header.format = PNG_FORMAT_RGBA;
  header.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  const Tensor image = blank_image("PNG", header.height, header.width, 4);
  if (png_image_finish_read(&header, nullptr, image.data(), 0, nullptr) == 0) fail_to_decode("PNG", header.message);
  return as_rgb(image);
}

Tensor decode_webp(std::string_view file) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(bytes_of(file), file.size(), &width, &height) == 0) fail_to_decode("WebP", "its header is damaged");
  Tensor image = blank_image("WebP", height, width);
  if (WebPDecodeRGBInto(bytes_of(file), file.size(), image.elements<uint8_t>().data(), image.size_bytes(), width * 3) ==
      nullptr) {
    fail_to_decode("WebP", "it is damaged or animated");
  }
  return image;
}

/// `count` bytes from `offset` on.
std::string_view part_of(std::string_view format, std::string_view file, int64_t offset, int64_t count) {
  if (offset < 0 || offset + count > std::ssize(file)) fail_to_decode(format, "it is cut short");
  return file.substr(offset, count);
}

Tensor decode_bmp(std::string_view file) {
  const auto field = [&]<class T>(int64_t offset, T value) {
    std::memcpy(&value, part_of("BMP", file, offset, sizeof(T)).data(), sizeof(T));
    return int64_t{value};
  };
  const int64_t pixels_offset = field(10, uint32_t{});
  const int64_t palette_offset = 14 + field(14, uint32_t{});
  const int64_t width = field(18, int32_t{});
  const int64_t signed_height = field(22, int32_t{});  // Rows run from the bottom up unless this is negative.
  const int64_t bits = field(28, uint16_t{});
  if (palette_offset < 54 || field(30, uint32_t{}) != 0 || (bits != 8 && bits != 24 && bits != 32)) {
    fail_to_decode("BMP", "only uncompressed images of 8, 24 or 32 bits a pixel are read");
  }
  Tensor image = blank_image("BMP", std::abs(signed_height), width);
  const int64_t row_bytes = (width * bits + 31) / 32 * 4;
  uint8_t* target = image.elements<uint8_t>().data();
  for (int64_t y = 0; y < std::abs(signed_height); ++y) {
    const int64_t row = pixels_offset + (signed_height < 0 ? y : signed_height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x) {
      const int64_t pixel = bits == 8 ? palette_offset + 4 * field(row + x, uint8_t{}) : row + x * bits / 8;
      const std::string_view bgr = part_of("BMP", file, pixel, 3);
      target = std::copy(bgr.rbegin(), bgr.rend(), target);
    }
  }
  return image;
}

/// Takes the next number of a PNM header, and the one blank after it, off the front of `text`.
int64_t take_pnm_number(std::string_view& text) {
  while (!text.empty() && (text.front() == '#' || std::isspace(static_cast<unsigned char>(text.front())) != 0)) {
    text.remove_prefix(text.front() == '#' ? std::min(text.find('\n'), text.size()) : 1);
  }
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end == text.data() + text.size()) fail_to_decode("PNM", "its header is damaged");
  text.remove_prefix(end + 1 - text.data());
  return number;
}

Tensor decode_pnm(std::string_view file) {
  std::string_view rest = file.substr(2);
  const int64_t width = take_pnm_number(rest);
  const int64_t height = take_pnm_number(rest);
  if (take_pnm_number(rest) != 255) fail_to_decode("PNM", "only samples from 0 to 255 are read");
  const Tensor image = blank_image("PNM", height, width, file[1] == '6' ? 3 : 1);
  std::memcpy(image.data(), part_of("PNM", rest, 0, image.element_count()).data(), image.size_bytes());
  return as_rgb(image);
}

}  // namespace

Results decode_image(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 1, DType::kUInt8);
  const std::string_view file(static_cast<const char*>(operands[0].data()), operands[0].size_bytes());
  if (file.starts_with("\xff\xd8")) return {decode_jpeg(file)};
  if (file.starts_with("\x89PNG")) return {decode_png(file)};
  if (file.starts_with("RIFF")) return {decode_webp(file)};
  if (file.starts_with("BM")) return {decode_bmp(file)};
  if (file.starts_with("P5") || file.starts_with("P6")) return {decode_pnm(file)};
  throw Error("the image is not a JPEG, PNG, WebP, BMP or binary PNM file", "convert it to one of those formats");
}

}  // namespace camshaft::calls
