// The kinds of layer, which differ only in their settings.
#pragma once

#include "layer_base.h"

namespace nvinfer1 {
namespace detail {

class WindowLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, StrideNd, "stride_nd")
  CAMSHAFT_SETTING(DimsHW, Stride, "stride_nd")
  CAMSHAFT_SETTING(Dims, PrePadding, "pre_padding")
  CAMSHAFT_SETTING(Dims, PostPadding, "post_padding")
  CAMSHAFT_SETTING(PaddingMode, PaddingMode, "padding_mode")
  void setPaddingNd(const Dims& padding) noexcept {
    setPrePadding(padding);
    setPostPadding(padding);
  }
  Dims getPaddingNd() const noexcept { return getPrePadding(); }
  void setPadding(const DimsHW& padding) noexcept { setPaddingNd(padding); }
  DimsHW getPadding() const noexcept { return load<DimsHW>("pre_padding"); }
};

class KernelLayer : public WindowLayer {
 public:
  CAMSHAFT_SETTING(DimExtent, NbOutputMaps, "num_output_maps")
  CAMSHAFT_SETTING(DimExtent, NbGroups, "num_groups")
  CAMSHAFT_SETTING(Dims, KernelSizeNd, "kernel_size_nd")
  CAMSHAFT_SETTING(DimsHW, KernelSize, "kernel_size_nd")
  CAMSHAFT_SETTING(Dims, DilationNd, "dilation_nd")
  CAMSHAFT_SETTING(DimsHW, Dilation, "dilation_nd")
  CAMSHAFT_SETTING(Weights, KernelWeights, "kernel")
  CAMSHAFT_SETTING(Weights, BiasWeights, "bias")
};

class QuantizationLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
  CAMSHAFT_SETTING(DataType, ToType, "to_type")
};

}  // namespace detail

class IActivationLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(ActivationType, ActivationType, "activation_type")
  CAMSHAFT_SETTING(float, Alpha, "alpha")
  CAMSHAFT_SETTING(float, Beta, "beta")
};

class ICastLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(DataType, ToType, "to_type")
};

class IConcatenationLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
};

class IConstantLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, Dimensions, "shape")
  CAMSHAFT_SETTING(Weights, Weights, "weights")
};

class IConvolutionLayer : public detail::KernelLayer {};

class ICumulativeLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(CumulativeOperation, Operation, "op")
  CAMSHAFT_SETTING(bool, Exclusive, "exclusive")
  CAMSHAFT_SETTING(bool, Reverse, "reverse")
};

class IDeconvolutionLayer : public detail::KernelLayer {};

class IDequantizeLayer : public detail::QuantizationLayer {};

class IEinsumLayer : public ILayer {
 public:
  bool setEquation(const char* equation) noexcept { return store("equation", equation), true; }
  const char* getEquation() const noexcept { return load<const char*>("equation"); }
};

class IElementWiseLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(ElementWiseOperation, Operation, "op")
};

class IFillLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, Dimensions, "shape")
  CAMSHAFT_SETTING(FillOperation, Operation, "operation")
  CAMSHAFT_SETTING(double, Alpha, "alpha")
  CAMSHAFT_SETTING(double, Beta, "beta")
  CAMSHAFT_SETTING(DataType, ToType, "to_type")
  void setAlphaInt64(int64_t alpha) noexcept { setAlpha(static_cast<double>(alpha)); }
  void setBetaInt64(int64_t beta) noexcept { setBeta(static_cast<double>(beta)); }
};

class IFullyConnectedLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, NbOutputChannels, "num_output_channels")
  CAMSHAFT_SETTING(Weights, KernelWeights, "kernel")
  CAMSHAFT_SETTING(Weights, BiasWeights, "bias")
};

class IGatherLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, GatherAxis, "axis")
  CAMSHAFT_SETTING(int32_t, NbElementWiseDims, "num_elementwise_dims")
  CAMSHAFT_SETTING(GatherMode, Mode, "mode")
};

class IGridSampleLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(InterpolationMode, InterpolationMode, "interpolation_mode")
  CAMSHAFT_SETTING(bool, AlignCorners, "align_corners")
  bool setSampleMode(SampleMode mode) noexcept { return store("sample_mode", mode), true; }
  SampleMode getSampleMode() const noexcept { return load<SampleMode>("sample_mode"); }
};

class IIdentityLayer : public ILayer {};

class IIteratorLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
  CAMSHAFT_SETTING(bool, Reverse, "reverse")
};

class ILoopOutputLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
  CAMSHAFT_SETTING(LoopOutput, LoopOutput, "kind")
};

class ILRNLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(DimExtent, WindowSize, "window_size")
  CAMSHAFT_SETTING(float, Alpha, "alpha")
  CAMSHAFT_SETTING(float, Beta, "beta")
  CAMSHAFT_SETTING(float, K, "k")
};

class IMatrixMultiplyLayer : public ILayer {
 public:
  void setOperation(int32_t index, MatrixOperation op) noexcept { store(index == 0 ? "op0" : "op1", op); }
  MatrixOperation getOperation(int32_t index) const noexcept {
    return load<MatrixOperation>(index == 0 ? "op0" : "op1");
  }
};

class INonZeroLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(DataType, IndicesType, "indices_type")
};

class INormalizationLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(uint32_t, Axes, "axes")
  CAMSHAFT_SETTING(float, Epsilon, "epsilon")
  CAMSHAFT_SETTING(DimExtent, NbGroups, "num_groups")
  CAMSHAFT_SETTING(DataType, ComputePrecision, "compute_precision")
};

class IOneHotLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
};

class IPaddingLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, PrePaddingNd, "pre_padding_nd")
  CAMSHAFT_SETTING(Dims, PostPaddingNd, "post_padding_nd")
  CAMSHAFT_SETTING(DimsHW, PrePadding, "pre_padding_nd")
  CAMSHAFT_SETTING(DimsHW, PostPadding, "post_padding_nd")
};

class IParametricReLULayer : public ILayer {};

class IPluginV2Layer : public ILayer {
 public:
  IPluginV2& getPlugin() noexcept { return *static_cast<IPluginV2*>(plugin()); }
};

class IPluginV3Layer : public ILayer {
 public:
  IPluginV3& getPlugin() noexcept { return *static_cast<IPluginV3*>(plugin()); }
};

class IPoolingLayer : public detail::WindowLayer {
 public:
  CAMSHAFT_SETTING(PoolingType, PoolingType, "pooling_type")
  CAMSHAFT_SETTING(Dims, WindowSizeNd, "window_size_nd")
  CAMSHAFT_SETTING(DimsHW, WindowSize, "window_size_nd")
  CAMSHAFT_SETTING(float, BlendFactor, "blend_factor")
  CAMSHAFT_SETTING(bool, AverageCountExcludesPadding, "average_count_excludes_padding")
};

class IQuantizeLayer : public detail::QuantizationLayer {};

class IRecurrenceLayer : public ILayer {};

class IReduceLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(ReduceOperation, Operation, "op")
  CAMSHAFT_SETTING(uint32_t, ReduceAxes, "axes")
  CAMSHAFT_SETTING(bool, KeepDimensions, "keep_dims")
};

class IResizeLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, OutputDimensions, "shape")
  CAMSHAFT_SETTING(InterpolationMode, ResizeMode, "resize_mode")
  CAMSHAFT_SETTING(ResizeCoordinateTransformation, CoordinateTransformation, "coordinate_transformation")
  CAMSHAFT_SETTING(ResizeSelector, SelectorForSinglePixel, "selector_for_single_pixel")
  CAMSHAFT_SETTING(ResizeRoundMode, NearestRounding, "nearest_rounding")
  CAMSHAFT_SETTING(float, CubicCoeff, "cubic_coeff")
  CAMSHAFT_SETTING(bool, ExcludeOutside, "exclude_outside")
  void setScales(const float* scales, int32_t nbScales) noexcept { store("scales", scales, nbScales); }
  int32_t getScales(int32_t size, float* scales) const noexcept { return read("scales", scales, size); }
  void setAlignCorners(bool aligns) noexcept {
    using Transformation = ResizeCoordinateTransformation;
    setCoordinateTransformation(aligns ? Transformation::kALIGN_CORNERS : Transformation::kASYMMETRIC);
  }
  bool getAlignCorners() const noexcept {
    return getCoordinateTransformation() == ResizeCoordinateTransformation::kALIGN_CORNERS;
  }
};

class IReverseSequenceLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(int32_t, BatchAxis, "batch_axis")
  CAMSHAFT_SETTING(int32_t, SequenceAxis, "sequence_axis")
};

class IRNNv2Layer : public ILayer {
 public:
  CAMSHAFT_SETTING(RNNOperation, Operation, "operation")
  CAMSHAFT_SETTING(RNNDirection, Direction, "direction")
  CAMSHAFT_SETTING(RNNInputMode, InputMode, "input_mode")
  int32_t getLayerCount() const noexcept { return load<int32_t>("num_layers"); }
  int32_t getHiddenSize() const noexcept { return load<int32_t>("hidden_size"); }
  int32_t getMaxSeqLength() const noexcept { return load<int32_t>("max_seq_length"); }
  void setWeightsForGate(int32_t layerIndex, RNNGateType gate, bool isW, Weights weights) noexcept;
  void setBiasForGate(int32_t layerIndex, RNNGateType gate, bool isW, Weights bias) noexcept;
  void setHiddenState(ITensor& hidden) noexcept { setInput(1, hidden); }
  void setCellState(ITensor& cell) noexcept { setInput(2, cell); }
  void setSequenceLengths(ITensor& lengths) noexcept { setInput(3, lengths); }
};

class IScaleLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(ScaleMode, Mode, "mode")
  CAMSHAFT_SETTING(Weights, Shift, "shift")
  CAMSHAFT_SETTING(Weights, Scale, "scale")
  CAMSHAFT_SETTING(Weights, Power, "power")
  CAMSHAFT_SETTING(int32_t, ChannelAxis, "channel_axis")
};

class IScatterLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(ScatterMode, Mode, "mode")
  CAMSHAFT_SETTING(int32_t, Axis, "axis")
};

class ISelectLayer : public ILayer {};

class IShapeLayer : public ILayer {};

class IShuffleLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Permutation, FirstTranspose, "first_transpose")
  CAMSHAFT_SETTING(Dims, ReshapeDimensions, "reshape_dims")
  CAMSHAFT_SETTING(Permutation, SecondTranspose, "second_transpose")
  CAMSHAFT_SETTING(bool, ZeroIsPlaceholder, "zero_is_placeholder")
};

class ISliceLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(Dims, Start, "start")
  CAMSHAFT_SETTING(Dims, Size, "shape")
  CAMSHAFT_SETTING(Dims, Stride, "stride")
  CAMSHAFT_SETTING(Dims, Axes, "axes")
  CAMSHAFT_SETTING(SampleMode, Mode, "mode")
};

class ISoftMaxLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(uint32_t, Axes, "axes")
};

class ISqueezeLayer : public ILayer {};

class ITopKLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(TopKOperation, Operation, "op")
  CAMSHAFT_SETTING(int32_t, K, "k")
  CAMSHAFT_SETTING(uint32_t, ReduceAxes, "axes")
  CAMSHAFT_SETTING(DataType, IndicesType, "indices_type")
};

class ITripLimitLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(TripLimit, TripLimit, "kind")
};

class IUnaryLayer : public ILayer {
 public:
  CAMSHAFT_SETTING(UnaryOperation, Operation, "op")
};

class IUnsqueezeLayer : public ILayer {};

}  // namespace nvinfer1
