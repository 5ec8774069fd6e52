// Which files a model is read from, for the tools written in Python that must spare them or tell them apart.
#include "source_files.h"

#include "tools/source_files.h"

namespace camshaft::python {
namespace {

nb::list model_files(const nb::bytes& model_path, const nb::bytes& onnx, const nb::bytes& data_folder) {
  const ModelSource model{to_text(model_path), view_of(onnx), to_text(data_folder)};
  nb::list files;
  for (const auto& [path, role] : without_gil([&] { return files_of(model); })) {
    files.append(nb::make_tuple(nb::bytes(path.data(), path.size()), to_python(role)));
  }
  return files;
}

void refuse_to_replace_any(const nb::bytes& output, const nb::list& files) {
  std::vector<SourceFile> sources;
  for (const nb::handle file : files) sources.push_back({to_text(file[0]), to_text(file[1])});
  refuse_to_replace(to_text(output), sources);
}

}  // namespace

void bind_source_files(nb::module_& module) {
  module.def("model_files", model_files);
  module.def("refuse_to_replace", refuse_to_replace_any);
}

}  // namespace camshaft::python
