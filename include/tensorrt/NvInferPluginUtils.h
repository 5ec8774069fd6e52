#pragma once

#include "NvInferRuntimePlugin.h"
