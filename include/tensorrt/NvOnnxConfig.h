// Settings that NVIDIA's samples keep for themselves. No function here takes them.
#pragma once

#include "NvInfer.h"

namespace nvonnxparser {

class IOnnxConfig {
 public:
  using Verbosity = int32_t;

  virtual ~IOnnxConfig() = default;
  virtual void setModelDtype(nvinfer1::DataType dtype) noexcept = 0;
  virtual nvinfer1::DataType getModelDtype() const noexcept = 0;
  virtual void setModelFileName(const char* name) noexcept = 0;
  virtual const char* getModelFileName() const noexcept = 0;
  virtual void setTextFileName(const char* name) noexcept = 0;
  virtual const char* getTextFileName() const noexcept = 0;
  virtual void setFullTextFileName(const char* name) noexcept = 0;
  virtual const char* getFullTextFileName() const noexcept = 0;
  virtual void setVerbosityLevel(Verbosity level) noexcept = 0;
  virtual Verbosity getVerbosityLevel() const noexcept = 0;
  virtual void addVerbosity() noexcept = 0;
  virtual void reduceVerbosity() noexcept = 0;
  virtual void setPrintLayerInfo(bool prints) noexcept = 0;
  virtual bool getPrintLayerInfo() const noexcept = 0;
};

}  // namespace nvonnxparser
