// TensorRT's C++ interface over Camshaft, for programs that are compiled again. docs/migration.md has its limits.
#pragma once

#include "NvInferRuntime.h"
#include "nvinfer/builder.h"
#include "nvinfer/layers.h"
#include "nvinfer/network.h"
