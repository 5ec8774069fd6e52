// Stands in for onednn.cpp in a build without oneDNN, where its convolutions take the general kernel.
#include "backends/cpu/kernels/kernels.h"

namespace camshaft::cpu {

TacticPtr try_onednn_conv(Site& /*site*/) { return nullptr; }

}  // namespace camshaft::cpu
