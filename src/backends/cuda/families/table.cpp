#include "backends/cuda/families/table.h"

namespace camshaft::cuda {

// Each is defined in its own folder.
extern const Family kAttentionFamily, kCublasFamily, kCudnnAttentionFamily, kCudnnFamily, kDepthwiseFamily,
    kEliminationFamily, kFourierFamily, kHopperAttentionFamily, kHopperProductFamily, kIrregularFamily, kLoopFamily,
    kMaskSpansFamily, kMmaBytesFamily, kMmaFloatsFamily, kPackedProductFamily, kRecurrentFamily, kReduceFamily,
    kRoutedProductFamily, kRowsFamily, kSampleFamily, kSplitAttentionFamily, kTiledProductFamily, kTransposeFamily,
    kWindowFamily;

namespace {

/// A group's tactics come in this order, so a general path follows every family that it stands behind.
constexpr const Family* kFamilies[] = {
    &kPackedProductFamily,    // GEMV with weights of 2 to 16 bits
    &kHopperProductFamily,    // GEMM and implicit-GEMM convolution on wgmma
    &kMmaBytesFamily,         // Both in int8 and FP8, on mma.sync
    &kCublasFamily,           // GEMM
    &kCudnnFamily,            // Convolution
    &kMmaFloatsFamily,        // Both in floats, on mma.sync
    &kTiledProductFamily,     // The general path of all products
    &kDepthwiseFamily,        // Depthwise convolution in register tiles
    &kWindowFamily,           // Its general path, and pooling
    &kSplitAttentionFamily,   // Attention for a few queries, with split keys
    &kHopperAttentionFamily,  // Attention on wgmma
    &kAttentionFamily,        // Its general path, on mma.sync
    &kCudnnAttentionFamily,   // Attention, which it puts before that path
    &kMaskSpansFamily,        // The keys that attention can skip
    &kRoutedProductFamily,    // Grouped GEMM for a mixture of experts
    &kRecurrentFamily,        // RNN, GRU and LSTM layers
    &kSampleFamily,           // RoiAlign, MaxRoiPool, GridSample and deformable attention
    &kFourierFamily,          // DFT and STFT
    &kEliminationFamily,      // Determinants and inverses
    &kRowsFamily,             // Softmax and the norms
    &kReduceFamily,           // Reductions and moments
    &kIrregularFamily,        // Scatter, scans, sort and NMS
    &kTransposeFamily,        // Groups with no anchor that change the layout
    &kLoopFamily,             // The general path of all with none
};

}  // namespace

std::span<const Family* const> all_families() { return kFamilies; }

std::vector<const Family*> families_for(const Anchor& anchor) {
  std::vector<const Family*> found;
  for (const Family* family : kFamilies) {
    if (family->supports(anchor)) found.push_back(family);
  }
  return found;
}

}  // namespace camshaft::cuda
