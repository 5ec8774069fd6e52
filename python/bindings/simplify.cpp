#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "exchange.h"
#include "tools/checked_simplify.h"

namespace camshaft::python {
namespace {

/// `settings` has every keyword of camshaft.simplify().
SimplifyRequest request_of(const nb::dict& settings) {
  SimplifyRequest request{.path = to_text(settings["path"]),
                          .data_folder = to_text(settings["data_folder"]),
                          .output_path = to_text(settings["output"]),
                          .external_data = nb::cast<bool>(settings["external_data"]),
                          .check = nb::cast<bool>(settings["check"]),
                          .tolerance = nb::cast<double>(settings["tolerance"]),
                          .check_shapes = nb::cast<std::vector<ShapeHint>>(settings["shapes"])};
  request.options = {.fixed_shapes = nb::cast<ShapeHint>(settings["fix_shapes"]),
                     .dropped_outputs = nb::cast<std::vector<std::string>>(settings["drop_outputs"]),
                     .fold_constants = nb::cast<bool>(settings["fold"]),
                     .rewrite = nb::cast<bool>(settings["rewrite"]),
                     .fuse = nb::cast<bool>(settings["fuse"]),
                     .keep_initializer_inputs = nb::cast<bool>(settings["keep_initializer_inputs"]),
                     .max_folded_bytes = nb::cast<int64_t>(settings["max_folded_bytes"])};
  return request;
}

nb::dict counts_of(const std::map<std::string, int64_t>& counts) {
  nb::dict result;
  for (const auto& [op_type, count] : counts) result[to_python(op_type)] = count;
  return result;
}

nb::tuple simplify(const nb::bytes& onnx, nb::handle inputs, const nb::dict& settings) {
  SimplifyRequest request = request_of(settings);
  request.bytes = view_of(onnx);
  Exchange exchange;
  if (!inputs.is_none()) {
    request.make_inputs = [&](const Engine& engine) {
      return with_gil([&] { return exchange.take_inputs(inputs, NamedPorts(engine.inputs())); });
    };
  }
  const SimplifyReport report = without_gil([&] { return simplify_checked(request); });
  nb::list changes;
  for (const NodeChange& change : report.changes) {
    changes.append(nb::make_tuple(to_python(change.node), to_python(change.op_type), change.is_removed, change.reason));
  }
  nb::list files;
  for (const std::string& file : report.written_files) files.append(to_python(file));
  return nb::make_tuple(nb::bytes(report.onnx.data(), report.onnx.size()), files, counts_of(report.before),
                        counts_of(report.after), changes, report.checked_runs, report.largest_error,
                        to_python(report.unchecked_reason));
}

}  // namespace

void bind_simplify(nb::module_& module) {
  module.def("simplify", simplify, nb::arg("onnx"), nb::arg("inputs").none(), nb::arg("settings"));
}

}  // namespace camshaft::python
