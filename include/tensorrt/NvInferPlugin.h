#pragma once

#include "NvInfer.h"

/// The parser knows TensorRT's own plugins by their names, with or without this call.
extern "C" bool initLibNvInferPlugins(void* logger, const char* libNamespace);
