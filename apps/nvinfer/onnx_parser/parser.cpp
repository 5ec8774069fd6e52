#include <NvOnnxParser.h>

#include <filesystem>

#include "../network.h"
#include "onnx/import.h"
#include "tensorrt/bound_engine.h"

namespace nvonnxparser {
namespace {

using nvinfer1::detail::to_text;

std::string_view bytes_at(const void* model, size_t size) {
  return {static_cast<const char*>(model), model != nullptr ? size : 0};
}
std::string folder_of(const char* path) {
  return to_text(path).empty() ? "" : std::filesystem::absolute(path).parent_path();
}

class ParserError final : public IParserError {
 public:
  explicit ParserError(const camshaft::Diagnostic& diagnostic)
      : diagnostic_(diagnostic), description_(to_string(diagnostic)) {}

  ErrorCode code() const override {
    return diagnostic_.op_type.empty() ? ErrorCode::kINVALID_GRAPH : ErrorCode::kUNSUPPORTED_NODE;
  }
  const char* desc() const override { return description_.c_str(); }
  const char* nodeName() const override { return diagnostic_.node.c_str(); }
  const char* nodeOperator() const override { return diagnostic_.op_type.c_str(); }

 private:
  camshaft::Diagnostic diagnostic_;
  std::string description_;
};

class Parser final : public IParser {
 public:
  Parser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger)
      : network_(static_cast<nvinfer1::detail::Network&>(network).definition()), reporter_(logger, this) {}

  bool parse(const void* model, size_t size, const char* path) noexcept override {
    return keeping_errors([&] { network_.parse(bytes_at(model, size), folder_of(path)); });
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return keeping_errors([&] { network_.parse_file(to_text(path)); });
  }
  bool supportsOperator(const char* name) const noexcept override { return camshaft::lists_operator(to_text(name)); }

  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  template <class Work>
  bool keeping_errors(const Work& work) {
    return reporter_.succeeds([&] {
      try {
        work();
      } catch (const camshaft::Error& error) {
        for (const camshaft::Diagnostic& diagnostic : error.diagnostics()) errors_.emplace_back(diagnostic);
        throw;
      }
    });
  }

  camshaft::tensorrt::Network& network_;
  nvinfer1::detail::Reporter reporter_;
  std::deque<ParserError> errors_;
};

class ParserRefitter final : public IParserRefitter {
 public:
  ParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger)
      : engine_(nvinfer1::detail::bound_engine_of(refitter)), reporter_(logger, this) {}

  bool refitFromBytes(const void* model, size_t size, const char* path) noexcept override {
    return reporter_.succeeds(
        [&] { engine_.replace(engine_.engine().refit_from_bytes(bytes_at(model, size), folder_of(path))); });
  }
  bool refitFromFile(const char* path) noexcept override {
    return reporter_.succeeds([&] { engine_.replace(engine_.engine().refit_from_onnx(to_text(path))); });
  }

 private:
  camshaft::tensorrt::BoundEngine& engine_;
  nvinfer1::detail::Reporter reporter_;
};

}  // namespace

IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) noexcept {
  return new ParserRefitter(refitter, logger);
}

IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept {
  return new Parser(network, logger);
}

}  // namespace nvonnxparser
