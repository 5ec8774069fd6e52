#pragma once

#include "python.h"

namespace camshaft::python {

void bind_source_files(nb::module_& module);

}  // namespace camshaft::python
