#pragma once

#include "python.h"

namespace camshaft::python {

void bind_custom_operators(nb::module_& module);

}  // namespace camshaft::python
