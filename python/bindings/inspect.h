#pragma once

#include "python.h"

namespace camshaft::python {

void bind_inspect(nb::module_& module);

}  // namespace camshaft::python
