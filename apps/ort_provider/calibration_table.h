#pragma once

#include <string>

namespace camshaft::ort {

/// Reads a table as the text of a calibration cache. One that is not native is the calibration.flatbuffers that ONNX
/// Runtime's write_calibration_table() makes.
std::string read_calibration_table(const std::string& path, bool is_native);

}  // namespace camshaft::ort
