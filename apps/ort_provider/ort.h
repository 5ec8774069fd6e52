// ONNX Runtime's API, and the ways in which failures and messages reach it.
#pragma once

// The plugin links to nothing of ONNX Runtime's: CreateEpFactories() is handed the table of functions.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <string>

namespace camshaft::ort {

/// Runs the body of a callback, from which no exception may escape.
template <class Body>
OrtStatus* guarded(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    // After ORT_EP_FAIL, Python's session would drop this provider for good, though the fault may be one bad input.
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

/// A session's log, which obeys its log_severity_level.
class Log {
 public:
  explicit Log(const OrtLogger* logger) : logger_(logger) {}

  void warn(const std::string& message) const { write(ORT_LOGGING_LEVEL_WARNING, message); }
  void inform(const std::string& message) const { write(ORT_LOGGING_LEVEL_INFO, message); }

 private:
  void write(OrtLoggingLevel level, const std::string& message) const {
    if (level < logger_.GetLoggingSeverityLevel()) return;
    logger_.LogMessage(level, "camshaft", 0, "provider", message.c_str());
  }

  Ort::Logger logger_;
};

}  // namespace camshaft::ort
