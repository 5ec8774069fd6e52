#include <NvInferPlugin.h>

#include "tensorrt/plugin.h"

bool initLibNvInferPlugins(void* /*logger*/, const char* space) {
  camshaft::tensorrt::register_native_creators(space != nullptr ? space : "");
  return true;
}
