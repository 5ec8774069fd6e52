// The network. A layer's mistakes are logged when the shape of its output is asked for, or at the build.
#pragma once

#include <initializer_list>

#include "layers.h"

namespace nvinfer1 {

class ILoop;

class INetworkDefinition : public detail::Owned {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept { return (getFlags() & detail::bit(flag)) != 0; }
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  bool hasExplicitPrecision() const noexcept { return false; }

  virtual ITensor* addInput(const char* name, DataType type, const Dims& dimensions) noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
  bool markOutputForShapes(ITensor& tensor) noexcept { return markOutput(tensor), true; }
  bool unmarkOutputForShapes(ITensor& tensor) noexcept { return unmarkOutput(tensor), true; }
  virtual bool setWeightsName(Weights weights, const char* name) noexcept = 0;

  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual ILayer* getLayer(int32_t index) const noexcept = 0;

  virtual IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t nbInputs, IPluginV2& plugin) noexcept = 0;
  virtual IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t nbInputs, ITensor* const* shapeInputs,
                                      int32_t nbShapeInputs, IPluginV3& plugin) noexcept = 0;
  virtual ILoop* addLoop() noexcept = 0;

 private:
  friend class ILoop;

  /// Takes `layer` for its own, and is false if the inputs are wrong.
  virtual bool adopt(ILayer* layer, LayerType type, ITensor* const* inputs, int32_t count) noexcept = 0;

  static void configure(ILayer&) noexcept {}
  template <class Value, class... Rest>
  static void configure(ILayer& layer, const char* key, const Value& value, const Rest&... rest) noexcept {
    layer.store(key, value);
    configure(layer, rest...);
  }

  /// `settings` are names and values in turn.
  template <class Layer, class... Settings>
  Layer* addMany(LayerType type, ITensor* const* inputs, int32_t count, const Settings&... settings) noexcept {
    Layer* const layer = new Layer;
    if (!adopt(layer, type, inputs, count)) return nullptr;
    configure(*layer, settings...);
    return layer;
  }
  template <class Layer, class... Settings>
  Layer* add(LayerType type, std::initializer_list<ITensor*> inputs, const Settings&... settings) noexcept {
    return addMany<Layer>(type, inputs.begin(), static_cast<int32_t>(inputs.size()), settings...);
  }

 public:
  IActivationLayer* addActivation(ITensor& input, ActivationType type) noexcept {
    return add<IActivationLayer>(LayerType::kACTIVATION, {&input}, "activation_type", type);
  }
  ICastLayer* addCast(ITensor& input, DataType toType) noexcept {
    return add<ICastLayer>(LayerType::kCAST, {&input}, "to_type", toType);
  }
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t nbInputs) noexcept {
    return addMany<IConcatenationLayer>(LayerType::kCONCATENATION, inputs, nbInputs);
  }
  IConstantLayer* addConstant(const Dims& dimensions, Weights weights) noexcept {
    return add<IConstantLayer>(LayerType::kCONSTANT, {}, "shape", dimensions, "weights", weights);
  }
  IConvolutionLayer* addConvolutionNd(ITensor& input, DimExtent nbOutputMaps, const Dims& kernelSize,
                                      Weights kernelWeights, Weights biasWeights) noexcept {
    return add<IConvolutionLayer>(LayerType::kCONVOLUTION, {&input}, "num_output_maps", nbOutputMaps, "kernel_size_nd",
                                  kernelSize, "kernel", kernelWeights, "bias", biasWeights);
  }
  IConvolutionLayer* addConvolution(ITensor& input, DimExtent nbOutputMaps, const DimsHW& kernelSize,
                                    Weights kernelWeights, Weights biasWeights) noexcept {
    return addConvolutionNd(input, nbOutputMaps, kernelSize, kernelWeights, biasWeights);
  }
  ICumulativeLayer* addCumulative(ITensor& input, ITensor& axis, CumulativeOperation operation, bool exclusive,
                                  bool reverse) noexcept {
    return add<ICumulativeLayer>(LayerType::kCUMULATIVE, {&input, &axis}, "op", operation, "exclusive", exclusive,
                                 "reverse", reverse);
  }
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& input, DimExtent nbOutputMaps, const Dims& kernelSize,
                                          Weights kernelWeights, Weights biasWeights) noexcept {
    return add<IDeconvolutionLayer>(LayerType::kDECONVOLUTION, {&input}, "num_output_maps", nbOutputMaps,
                                    "kernel_size_nd", kernelSize, "kernel", kernelWeights, "bias", biasWeights);
  }
  IDeconvolutionLayer* addDeconvolution(ITensor& input, DimExtent nbOutputMaps, const DimsHW& kernelSize,
                                        Weights kernelWeights, Weights biasWeights) noexcept {
    return addDeconvolutionNd(input, nbOutputMaps, kernelSize, kernelWeights, biasWeights);
  }
  IDequantizeLayer* addDequantize(ITensor& input, ITensor& scale, DataType outputType = DataType::kFLOAT) noexcept {
    return add<IDequantizeLayer>(LayerType::kDEQUANTIZE, {&input, &scale}, "to_type", outputType);
  }
  IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t nbInputs, const char* equation) noexcept {
    return addMany<IEinsumLayer>(LayerType::kEINSUM, inputs, nbInputs, "equation", equation);
  }
  IElementWiseLayer* addElementWise(ITensor& input1, ITensor& input2, ElementWiseOperation op) noexcept {
    return add<IElementWiseLayer>(LayerType::kELEMENTWISE, {&input1, &input2}, "op", op);
  }
  IFillLayer* addFill(const Dims& dimensions, FillOperation op) noexcept {
    return add<IFillLayer>(LayerType::kFILL, {}, "shape", dimensions, "operation", op);
  }
  IFillLayer* addFill(const Dims& dimensions, FillOperation op, DataType outputType) noexcept {
    return add<IFillLayer>(LayerType::kFILL, {}, "shape", dimensions, "operation", op, "to_type", outputType);
  }
  IFullyConnectedLayer* addFullyConnected(ITensor& input, int32_t nbOutputs, Weights kernelWeights,
                                          Weights biasWeights) noexcept {
    return add<IFullyConnectedLayer>(LayerType::kFULLY_CONNECTED, {&input}, "num_output_channels", nbOutputs, "kernel",
                                     kernelWeights, "bias", biasWeights);
  }
  IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis) noexcept {
    return add<IGatherLayer>(LayerType::kGATHER, {&data, &indices}, "axis", axis);
  }
  IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) noexcept {
    return add<IGatherLayer>(LayerType::kGATHER, {&data, &indices}, "mode", mode);
  }
  IGridSampleLayer* addGridSample(ITensor& input, ITensor& grid) noexcept {
    return add<IGridSampleLayer>(LayerType::kGRID_SAMPLE, {&input, &grid});
  }
  IIdentityLayer* addIdentity(ITensor& input) noexcept { return add<IIdentityLayer>(LayerType::kIDENTITY, {&input}); }
  ILRNLayer* addLRN(ITensor& input, DimExtent window, float alpha, float beta, float k) noexcept {
    return add<ILRNLayer>(LayerType::kLRN, {&input}, "window_size", window, "alpha", alpha, "beta", beta, "k", k);
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& input0, MatrixOperation op0, ITensor& input1,
                                          MatrixOperation op1) noexcept {
    return add<IMatrixMultiplyLayer>(LayerType::kMATRIX_MULTIPLY, {&input0, &input1}, "op0", op0, "op1", op1);
  }
  INonZeroLayer* addNonZero(ITensor& input, DataType indicesType = DataType::kINT32) noexcept {
    return add<INonZeroLayer>(LayerType::kNON_ZERO, {&input}, "indices_type", indicesType);
  }
  INormalizationLayer* addNormalization(ITensor& input, ITensor& scale, ITensor& bias, uint32_t axesMask) noexcept {
    return add<INormalizationLayer>(LayerType::kNORMALIZATION, {&input, &scale, &bias}, "axes", axesMask);
  }
  INormalizationLayer* addNormalizationV2(ITensor& input, ITensor& scale, ITensor& bias, uint32_t axesMask) noexcept {
    return addNormalization(input, scale, bias, axesMask);
  }
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis) noexcept {
    return add<IOneHotLayer>(LayerType::kONE_HOT, {&indices, &values, &depth}, "axis", axis);
  }
  IPaddingLayer* addPaddingNd(ITensor& input, const Dims& prePadding, const Dims& postPadding) noexcept {
    return add<IPaddingLayer>(LayerType::kPADDING, {&input}, "pre_padding_nd", prePadding, "post_padding_nd",
                              postPadding);
  }
  IPaddingLayer* addPadding(ITensor& input, const DimsHW& prePadding, const DimsHW& postPadding) noexcept {
    return addPaddingNd(input, prePadding, postPadding);
  }
  IParametricReLULayer* addParametricReLU(ITensor& input, ITensor& slopes) noexcept {
    return add<IParametricReLULayer>(LayerType::kPARAMETRIC_RELU, {&input, &slopes});
  }
  IPoolingLayer* addPoolingNd(ITensor& input, PoolingType type, const Dims& windowSize) noexcept {
    return add<IPoolingLayer>(LayerType::kPOOLING, {&input}, "pooling_type", type, "window_size_nd", windowSize);
  }
  IPoolingLayer* addPooling(ITensor& input, PoolingType type, const DimsHW& windowSize) noexcept {
    return addPoolingNd(input, type, windowSize);
  }
  IQuantizeLayer* addQuantize(ITensor& input, ITensor& scale, DataType outputType = DataType::kINT8) noexcept {
    return add<IQuantizeLayer>(LayerType::kQUANTIZE, {&input, &scale}, "to_type", outputType);
  }
  IReduceLayer* addReduce(ITensor& input, ReduceOperation operation, uint32_t reduceAxes,
                          bool keepDimensions) noexcept {
    return add<IReduceLayer>(LayerType::kREDUCE, {&input}, "op", operation, "axes", reduceAxes, "keep_dims",
                             keepDimensions);
  }
  IResizeLayer* addResize(ITensor& input) noexcept { return add<IResizeLayer>(LayerType::kRESIZE, {&input}); }
  IReverseSequenceLayer* addReverseSequence(ITensor& input, ITensor& sequenceLens) noexcept {
    return add<IReverseSequenceLayer>(LayerType::kREVERSE_SEQUENCE, {&input, &sequenceLens});
  }
  IRNNv2Layer* addRNNv2(ITensor& input, int32_t layerCount, int32_t hiddenSize, int32_t maxSeqLen,
                        RNNOperation op) noexcept {
    return add<IRNNv2Layer>(LayerType::kRNN_V2, {&input}, "num_layers", layerCount, "hidden_size", hiddenSize,
                            "max_seq_length", maxSeqLen, "operation", op);
  }
  IScaleLayer* addScaleNd(ITensor& input, ScaleMode mode, Weights shift, Weights scale, Weights power,
                          int32_t channelAxis) noexcept {
    return add<IScaleLayer>(LayerType::kSCALE, {&input}, "mode", mode, "shift", shift, "scale", scale, "power", power,
                            "channel_axis", channelAxis);
  }
  IScaleLayer* addScale(ITensor& input, ScaleMode mode, Weights shift, Weights scale, Weights power) noexcept {
    return add<IScaleLayer>(LayerType::kSCALE, {&input}, "mode", mode, "shift", shift, "scale", scale, "power", power);
  }
  IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates, ScatterMode mode) noexcept {
    return add<IScatterLayer>(LayerType::kSCATTER, {&data, &indices, &updates}, "mode", mode);
  }
  ISelectLayer* addSelect(ITensor& condition, ITensor& thenInput, ITensor& elseInput) noexcept {
    return add<ISelectLayer>(LayerType::kSELECT, {&condition, &thenInput, &elseInput});
  }
  IShapeLayer* addShape(ITensor& input) noexcept { return add<IShapeLayer>(LayerType::kSHAPE, {&input}); }
  IShuffleLayer* addShuffle(ITensor& input) noexcept { return add<IShuffleLayer>(LayerType::kSHUFFLE, {&input}); }
  ISliceLayer* addSlice(ITensor& input, const Dims& start, const Dims& size, const Dims& stride) noexcept {
    return add<ISliceLayer>(LayerType::kSLICE, {&input}, "start", start, "shape", size, "stride", stride);
  }
  ISoftMaxLayer* addSoftMax(ITensor& input) noexcept { return add<ISoftMaxLayer>(LayerType::kSOFTMAX, {&input}); }
  ISqueezeLayer* addSqueeze(ITensor& input, ITensor& axes) noexcept {
    return add<ISqueezeLayer>(LayerType::kSQUEEZE, {&input, &axes});
  }
  ITopKLayer* addTopK(ITensor& input, TopKOperation op, int32_t k, uint32_t reduceAxes,
                      DataType indicesType = DataType::kINT32) noexcept {
    return add<ITopKLayer>(LayerType::kTOPK, {&input}, "op", op, "k", k, "axes", reduceAxes, "indices_type",
                           indicesType);
  }
  IUnaryLayer* addUnary(ITensor& input, UnaryOperation operation) noexcept {
    return add<IUnaryLayer>(LayerType::kUNARY, {&input}, "op", operation);
  }
  IUnsqueezeLayer* addUnsqueeze(ITensor& input, ITensor& axes) noexcept {
    return add<IUnsqueezeLayer>(LayerType::kUNSQUEEZE, {&input, &axes});
  }
};

class ILoop : public INoCopy {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

  ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit limit) noexcept {
    return network_.add<ITripLimitLayer>(LayerType::kTRIP_LIMIT, {&tensor}, "loop", number_, "kind", limit);
  }
  IRecurrenceLayer* addRecurrence(ITensor& initialValue) noexcept {
    return network_.add<IRecurrenceLayer>(LayerType::kRECURRENCE, {&initialValue}, "loop", number_);
  }
  IIteratorLayer* addIterator(ITensor& tensor, int32_t axis = 0, bool reverse = false) noexcept {
    return network_.add<IIteratorLayer>(LayerType::kITERATOR, {&tensor}, "loop", number_, "axis", axis, "reverse",
                                        reverse);
  }
  ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int32_t axis = 0) noexcept {
    return network_.add<ILoopOutputLayer>(LayerType::kLOOP_OUTPUT, {&tensor}, "loop", number_, "kind", kind, "axis",
                                          axis);
  }

 protected:
  ILoop(INetworkDefinition& network, int32_t number) : network_(network), number_(number) {}

 private:
  INetworkDefinition& network_;
  int32_t number_;
};

}  // namespace nvinfer1
