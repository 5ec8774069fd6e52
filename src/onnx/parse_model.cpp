#include "onnx/parse_model.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <onnx/defs/parser.h>
#include <re2/re2.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <string>

#include "base/limits.h"
#include "onnx/wrong_files.h"

namespace camshaft {
namespace {

/// A subgraph takes three levels. The room to spare lets a model that is too deep be told from a damaged one.
constexpr int kMaxMessageDepth = 6 * kMaxNesting;
constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

/// Why a text is not a model.
using Fault = std::optional<std::string>;

Fault parse_json(std::string_view text, onnx::ModelProto& model) {
  const auto status = google::protobuf::util::JsonStringToMessage(text, &model);
  return status.ok() ? Fault() : std::string(status.message());
}

Fault parse_textproto(std::string_view text, onnx::ModelProto& model) {
  struct FirstFault : google::protobuf::io::ErrorCollector {
    void RecordError(int line, int /*column*/, absl::string_view message) override {
      if (!fault) fault = fmt::format("line {}: {}", line + 1, std::string(message));
    }
    Fault fault;
  } collector;
  google::protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(kMaxMessageDepth);
  parser.RecordErrorsTo(&collector);
  return parser.ParseFromString(text, &model) ? Fault() : collector.fault.value_or("it is damaged");
}

/// The most brackets that are open at once, outside strings and comments.
int bracket_depth(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
    } else if (text[i] == '{' || text[i] == '(') {
      deepest = std::max(deepest, ++depth);
    } else if (text[i] == '}' || text[i] == ')') {
      --depth;
    }
  }
  return deepest;
}

Fault parse_onnx_syntax(std::string_view text, onnx::ModelProto& model) {
  // ONNX's parser recurses with no limit.
  if (bracket_depth(text) > kMaxMessageDepth) return fmt::format("it is nested over {} deep", kMaxMessageDepth);
  try {
    const onnx::Common::Status status = onnx::OnnxParser::Parse(model, std::string(text).c_str());
    return status.IsOK() ? Fault() : status.ErrorMessage();
  } catch (const std::exception& error) {
    return fmt::format("a literal is malformed or out of range ({})", error.what());
  }
}

struct TextFormat {
  std::string_view name;
  const char* opening;  ///< A regular expression for how the text begins.
  Fault (*parse)(std::string_view text, onnx::ModelProto& model);
};

constexpr TextFormat kTextFormats[] = {
    {"JSON", R"(\s*\{\s*")", parse_json},
    {"ONNX's text syntax",
     R"((\s|#.*\n)*<\s*(ir_version|opset_import|producer_\w+|domain|model_version|doc_string|metadata_props)\s*:)",
     parse_onnx_syntax},
    {"protobuf's text format", R"((\s|#.*\n)*(ir_version|opset_import|producer_\w+|graph)\s*[:{])", parse_textproto},
};

/// A parser's message may quote a line that holds all of a weight.
std::string shortened(std::string message) {
  constexpr size_t kEndLength = 150;
  std::ranges::replace(message, '\n', ' ');
  if (message.size() <= 2 * kEndLength) return message;
  return message.substr(0, kEndLength) + " ... " + message.substr(message.size() - kEndLength);
}

std::optional<onnx::ModelProto> parse_text(std::string_view text, std::string_view source) {
  if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf"; text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  for (const TextFormat& format : kTextFormats) {
    if (std::string_view rest = text; !RE2::Consume(&rest, RE2(format.opening, RE2::Latin1))) continue;
    onnx::ModelProto model;
    const Fault fault = format.parse(text, model);
    if (!fault && model.has_graph()) return model;
    throw Error(
        fmt::format("{} is in {}, but is not an ONNX model: {}", source, format.name,
                    shortened(fault.value_or("it has no graph"))),
        "if it is meant to be one, mend it there or write it again with onnx.save; otherwise pass the .onnx file");
  }
  return std::nullopt;
}

}  // namespace

bool parse_message(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() > kMaxMessageBytes) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

onnx::ModelProto parse_model(std::string_view bytes, std::string_view source) {
  if (onnx::ModelProto model; parse_message(bytes, model) && model.has_graph()) return model;
  std::optional<onnx::ModelProto> model = bytes.size() <= kMaxMessageBytes ? parse_text(bytes, source) : std::nullopt;
  if (!model) throw explain_wrong_file(bytes, source);
  return *std::move(model);
}

}  // namespace camshaft
