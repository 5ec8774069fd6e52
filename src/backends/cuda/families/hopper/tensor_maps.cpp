#include "backends/cuda/families/hopper/tensor_maps.h"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <stdexcept>

#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

constexpr size_t kMaxRank = 5;
constexpr CUtensorMapL2promotion kPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;

struct MapAxis {
  int64_t size;
  int64_t stride_elements;
  int64_t extent;  ///< The size of the box, or for an image the step between pixels.
};

/// The copy engine only moves elements, so their size is all that it needs of their type.
CUtensorMapDataType type_of_size(int64_t bytes) {
  if (bytes == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

/// The driver's arrays, innermost axis first.
struct MapAxes {
  MapAxes(int64_t bytes, std::initializer_list<MapAxis> axes) : element_bytes(bytes), type(type_of_size(bytes)) {
    for (const MapAxis& axis : axes) {
      sizes[rank] = static_cast<cuuint64_t>(axis.size);
      // The stride of an axis of one element is never used, but must be valid.
      stride_bytes[rank] = static_cast<cuuint64_t>(axis.size == 1 ? 16 : axis.stride_elements * element_bytes);
      extents[rank++] = static_cast<cuuint32_t>(axis.extent);
    }
  }

  /// It rounds tf32 on the way, which the tensor cores would truncate.
  MapAxes(Element element, std::initializer_list<MapAxis> axes) : MapAxes(bytes_of(element), axes) {
    if (element == Element::kTf32) type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  }

  int64_t element_bytes;
  CUtensorMapDataType type;
  cuuint32_t rank = 0;
  cuuint64_t sizes[kMaxRank] = {};
  cuuint64_t stride_bytes[kMaxRank] = {};
  cuuint32_t extents[kMaxRank] = {};
};

CUtensorMapSwizzle swizzle(const Config& config, const MapAxes& axes) {
  const int64_t row_bytes = config.tile_depth * axes.element_bytes;
  if (row_bytes == 128) return CU_TENSOR_MAP_SWIZZLE_128B;
  return row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_32B;
}

TensorMap checked(CUresult result, const CUtensorMap& map) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error("the driver refused a tensor map with error " + std::to_string(result));
  return std::bit_cast<TensorMap>(map);
}

TensorMap map_boxes(const Device& device, const Config& config, CUdeviceptr address, const MapAxes& axes) {
  constexpr cuuint32_t kDense[kMaxRank] = {1, 1, 1, 1, 1};
  CUtensorMap map{};
  const CUresult result = device.encode_tiled(
      &map, axes.type, axes.rank, std::bit_cast<void*>(address), axes.sizes, axes.stride_bytes + 1, axes.extents,
      kDense, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle(config, axes), kPromotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return checked(result, map);
}

/// How far the first tap's last place lies beyond the input's last pixel.
int overhang(const Axis& axis, int64_t positions) {
  return static_cast<int>((positions - 1) * axis.stride - axis.pad_before - (axis.input - 1));
}

TensorMap map_image(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr address) {
  const auto& [height, width, line_stride] = *gemm.convolution;
  const MapAxes axes(gemm.element, {{gemm.groups * gemm.k, 1, 1},
                                    {width.input, gemm.a_row_stride, width.stride},
                                    {height.input, line_stride, height.stride},
                                    {gemm.batch, gemm.a_batch_stride, 1}});
  const int lower[] = {static_cast<int>(-width.pad_before), static_cast<int>(-height.pad_before)};
  const int upper[] = {overhang(width, schedule(gemm, config).line_positions), overhang(height, height.output)};
  const auto pixels = static_cast<cuuint32_t>(config.tile_rows / config.cluster_columns + halo_rows(gemm, config));
  CUtensorMap map{};
  const CUresult result = device.encode_im2col(
      &map, axes.type, axes.rank, std::bit_cast<void*>(address), axes.sizes, axes.stride_bytes + 1, lower, upper,
      static_cast<cuuint32_t>(config.tile_depth), pixels, axes.extents, CU_TENSOR_MAP_INTERLEAVE_NONE,
      swizzle(config, axes), kPromotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return checked(result, map);
}

}  // namespace

TensorMap map_a(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr address) {
  if (gemm.convolution) return map_image(device, gemm, config, address);
  const Schedule tiles = schedule(gemm, config);
  // A function of A must see it unrounded.
  const bool rounds_later = gemm.transforms_a && gemm.element == Element::kTf32;
  return map_boxes(device, config, address,
                   MapAxes(rounds_later ? Element::kFloat32 : gemm.element,
                           {{gemm.k, 1, config.tile_depth},
                            {tiles.segment_rows, gemm.a_row_stride, config.tile_rows / config.cluster_columns},
                            {tiles.segments, gemm.a_batch_stride, 1}}));
}

// Producer::load_b explains the order of the axes.
TensorMap map_b(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr address) {
  const int64_t pack = pack_columns(gemm, config);
  const Convolution filter = geometry(gemm);
  const int64_t taps = filter.height.taps * filter.width.taps;
  const int64_t packs = gemm.groups * gemm.n / pack;
  const MapAxis batch{gemm.b_batch_stride != 0 ? gemm.batch : 1, gemm.b_batch_stride, 1};
  return map_boxes(device, config, address,
                   MapAxes(gemm.element, {{gemm.groups > 1 ? gemm.k : taps * gemm.k, 1, config.tile_depth},
                                          {2, gemm.b_row_stride, 2},
                                          {packs, pack * gemm.b_row_stride, config.tile_columns / pack},
                                          {pack / 2, 2 * gemm.b_row_stride, pack / 2 / config.cluster_rows},
                                          gemm.groups > 1 ? MapAxis{taps, gemm.k, 1} : batch}));
}

TensorMap map_heads(const Device& device, const Heads& heads, CUdeviceptr address) {
  constexpr Config kWidestSwizzle{.tile_depth = 64};
  return map_boxes(device, kWidestSwizzle, address,
                   MapAxes(heads.element_bytes, {{heads.sizes[3], 1, kWidestSwizzle.tile_depth},
                                                 {heads.sizes[1], heads.strides[1], heads.tile_rows},
                                                 {heads.sizes[2], heads.strides[2], 1},
                                                 {heads.sizes[0], heads.strides[0], 1},
                                                 {1, 0, 1}}));
}

}  // namespace camshaft::cuda::hopper
