#pragma once

#include <camshaft/quantize.h>

#include "input_source.h"
#include "reports.h"
#include "tools/model_source.h"

namespace camshaft::cli {

/// The options that give sample inputs and an error bound, which mean the same in `build` and `quantize`.
class CalibrationSource {
 public:
  void declare(Options& options);

  bool has_samples() const { return one_.names_files() || !folder_.empty(); }
  void protect_files() const;
  /// It reads through this object.
  Calibration calibration(const ModelSource& model) const;

 private:
  std::vector<std::string> list_samples() const;

  InputSource one_;
  std::string folder_;
  std::string ranges_;
  double max_error_ = 0;
};

void print_report(const QuantizationReport& report);
Json json_of(const QuantizationReport& report);

}  // namespace camshaft::cli
