// What the PyTorch front end keeps on disk. Whole engines have a folder of their own, lest they crowd out the plans.
#include <camshaft/engine.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/hash.h"
#include "engine/disk_cache.h"
#include "python.h"

namespace camshaft::python {
namespace {

DiskCache engine_cache() { return DiskCache::of_user().inner("engines"); }

}  // namespace

void bind_engine_cache(nb::module_& module) {
  module.def("fingerprint", [](const nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>& bytes) {
    return fingerprint({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  module.def("find_cached_engine", [](const std::string& key) -> nb::object {
    const std::optional<std::string> bytes = without_gil([&] { return engine_cache().find(key); });
    return bytes ? nb::object(nb::bytes(bytes->data(), bytes->size())) : nb::none();
  });
  module.def("cache_engine", [](const std::string& key, const Engine& engine) {
    without_gil([&] {
      if (const DiskCache cache = engine_cache(); cache.is_writable()) cache.store(key, engine.to_bytes());
    });
  });
}

}  // namespace camshaft::python
