// The ONNX parser. It adds a layer for each node, and gives an operator that ONNX lacks to the plugin of its name.
#pragma once

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

namespace nvonnxparser {

enum class ErrorCode : int {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE
};

/// All are hints.
enum class OnnxParserFlag : int32_t {
  kNATIVE_INSTANCENORM,
  kENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA,
  kREPORT_CAPABILITY_DLA
};
using OnnxParserFlags = uint32_t;

class IParserError {
 public:
  virtual ~IParserError() = default;
  virtual ErrorCode code() const = 0;
  virtual const char* desc() const = 0;
  virtual const char* nodeName() const = 0;
  virtual const char* nodeOperator() const = 0;
  /// Nodes are known by name.
  int node() const { return -1; }
  const char* file() const { return ""; }
  int line() const { return 0; }
  const char* func() const { return "parse"; }
};

class IParser : public nvinfer1::detail::Owned {
 public:
  /// `model_path` is the model's own, beside which its external data lies.
  virtual bool parse(const void* serialized_onnx_model, size_t size, const char* model_path = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* onnxModelFile, int verbosity) noexcept = 0;
  virtual bool supportsOperator(const char* op_name) const noexcept = 0;
  virtual int getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;

  void setFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() | nvinfer1::detail::bit(flag)); }
  void clearFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() & ~nvinfer1::detail::bit(flag)); }
  bool getFlag(OnnxParserFlag flag) const noexcept { return (getFlags() & nvinfer1::detail::bit(flag)) != 0; }

  CAMSHAFT_STORED(OnnxParserFlags, Flags, 0);
};

/// It refits at once, which leaves refitCudaEngine() only the weights that are set by name. Failures are logged.
class IParserRefitter : public nvinfer1::detail::Owned {
 public:
  virtual bool refitFromBytes(const void* serializedOnnxModel, size_t size,
                              const char* modelPath = nullptr) noexcept = 0;
  virtual bool refitFromFile(const char* onnxModelFile) noexcept = 0;
};

IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) noexcept;
IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser
