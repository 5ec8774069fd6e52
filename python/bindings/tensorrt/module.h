#pragma once

#include "../python.h"

namespace camshaft::python {

void bind_tensorrt(nb::module_& module);

}  // namespace camshaft::python
