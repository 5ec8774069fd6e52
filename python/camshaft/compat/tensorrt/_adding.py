"""The calls that add layers to a network."""

from collections.abc import Sequence
from typing import Any, cast

from camshaft.compat.tensorrt import _layers as layers
from camshaft.compat.tensorrt._basics import DataType
from camshaft.compat.tensorrt._layer_base import ILayer
from camshaft.compat.tensorrt._layer_enums import (
    ActivationType,
    CumulativeOperation,
    ElementWiseOperation,
    FillOperation,
    GatherMode,
    LoopOutput,
    MatrixOperation,
    PoolingType,
    ReduceOperation,
    RNNOperation,
    ScaleMode,
    ScatterMode,
    TopKOperation,
    TripLimit,
    UnaryOperation,
)
from camshaft.compat.tensorrt._network import NetworkBase
from camshaft.compat.tensorrt._registry import native_plugin
from camshaft.compat.tensorrt._tensor import ITensor


class INetworkDefinition(NetworkBase):
    def add_activation(self, input: ITensor, type: ActivationType) -> layers.IActivationLayer:
        return self._add(layers.IActivationLayer, [input], activation_type=type)

    def add_cast(self, input: ITensor, to_type: DataType) -> layers.ICastLayer:
        return self._add(layers.ICastLayer, [input], to_type=to_type)

    def add_concatenation(self, inputs: Sequence[ITensor]) -> layers.IConcatenationLayer:
        return self._add(layers.IConcatenationLayer, inputs)

    def add_constant(self, shape: Sequence[int], weights: Any) -> layers.IConstantLayer:
        return self._add(layers.IConstantLayer, [], shape=shape, weights=weights)

    def add_convolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Sequence[int], kernel: Any, bias: Any = None
    ) -> layers.IConvolutionLayer:
        return self._add(
            layers.IConvolutionLayer,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_cumulative(
        self, input: ITensor, axis: ITensor, op: CumulativeOperation, exclusive: bool, reverse: bool
    ) -> layers.ICumulativeLayer:
        return self._add(layers.ICumulativeLayer, [input, axis], op=op, exclusive=exclusive, reverse=reverse)

    def add_deconvolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Sequence[int], kernel: Any, bias: Any = None
    ) -> layers.IDeconvolutionLayer:
        return self._add(
            layers.IDeconvolutionLayer,
            [input],
            num_output_maps=num_output_maps,
            kernel_size_nd=kernel_shape,
            kernel=kernel,
            bias=bias,
        )

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.FLOAT
    ) -> layers.IDequantizeLayer:
        return self._add(layers.IDequantizeLayer, [input, scale], to_type=output_type)

    def add_einsum(self, inputs: Sequence[ITensor], equation: str) -> layers.IEinsumLayer:
        return self._add(layers.IEinsumLayer, inputs, equation=equation)

    def add_elementwise(self, input1: ITensor, input2: ITensor, op: ElementWiseOperation) -> layers.IElementWiseLayer:
        return self._add(layers.IElementWiseLayer, [input1, input2], op=op)

    def add_fill(
        self, shape: Sequence[int], op: FillOperation, output_type: DataType | None = None
    ) -> layers.IFillLayer:
        return self._add(layers.IFillLayer, [], shape=shape, operation=op, to_type=output_type)

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> layers.IFullyConnectedLayer:
        return self._add(
            layers.IFullyConnectedLayer, [input], num_output_channels=num_outputs, kernel=kernel, bias=bias
        )

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> layers.IGatherLayer:
        return self._add(layers.IGatherLayer, [input, indices], axis=axis)

    def add_gather_v2(self, input: ITensor, indices: ITensor, mode: GatherMode) -> layers.IGatherLayer:
        return self._add(layers.IGatherLayer, [input, indices], mode=mode)

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> layers.IGridSampleLayer:
        return self._add(layers.IGridSampleLayer, [input, grid])

    def add_identity(self, input: ITensor) -> layers.IIdentityLayer:
        return self._add(layers.IIdentityLayer, [input])

    def add_lrn(self, input: ITensor, window: int, alpha: float, beta: float, k: float) -> layers.ILRNLayer:
        return self._add(layers.ILRNLayer, [input], window_size=window, alpha=alpha, beta=beta, k=k)

    def add_matrix_multiply(
        self, input0: ITensor, op0: MatrixOperation, input1: ITensor, op1: MatrixOperation
    ) -> layers.IMatrixMultiplyLayer:
        return self._add(layers.IMatrixMultiplyLayer, [input0, input1], op0=op0, op1=op1)

    def add_non_zero(self, input: ITensor, indices_type: DataType = DataType.INT32) -> layers.INonZeroLayer:
        return self._add(layers.INonZeroLayer, [input], indices_type=indices_type)

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> layers.INormalizationLayer:
        return self._add(layers.INormalizationLayer, [input, scale, bias], axes=axesMask)

    def add_one_hot(self, indices: ITensor, values: ITensor, depth: ITensor, axis: int) -> layers.IOneHotLayer:
        return self._add(layers.IOneHotLayer, [indices, values, depth], axis=axis)

    def add_padding_nd(
        self, input: ITensor, pre_padding: Sequence[int], post_padding: Sequence[int]
    ) -> layers.IPaddingLayer:
        return self._add(layers.IPaddingLayer, [input], pre_padding=pre_padding, post_padding=post_padding)

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> layers.IParametricReLULayer:
        return self._add(layers.IParametricReLULayer, [input, slopes])

    def add_pooling_nd(self, input: ITensor, type: PoolingType, window_size: Sequence[int]) -> layers.IPoolingLayer:
        return self._add(layers.IPoolingLayer, [input], pooling_type=type, window_size=window_size)

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: DataType = DataType.INT8
    ) -> layers.IQuantizeLayer:
        return self._add(layers.IQuantizeLayer, [input, scale], to_type=output_type)

    def add_reduce(self, input: ITensor, op: ReduceOperation, axes: int, keep_dims: bool) -> layers.IReduceLayer:
        return self._add(layers.IReduceLayer, [input], op=op, axes=axes, keep_dims=keep_dims)

    def add_resize(self, input: ITensor) -> layers.IResizeLayer:
        return self._add(layers.IResizeLayer, [input])

    def add_reverse_sequence(self, input: ITensor, sequence_lens: ITensor) -> layers.IReverseSequenceLayer:
        return self._add(layers.IReverseSequenceLayer, [input, sequence_lens])

    def add_rnn_v2(
        self, input: ITensor, layer_count: int, hidden_size: int, max_seq_length: int, op: RNNOperation
    ) -> layers.IRNNv2Layer:
        return self._add(
            layers.IRNNv2Layer,
            [input],
            num_layers=layer_count,
            hidden_size=hidden_size,
            max_seq_length=max_seq_length,
            op=op,
        )

    def add_scale_nd(
        self,
        input: ITensor,
        mode: ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = -1,
    ) -> layers.IScaleLayer:
        return self._add(
            layers.IScaleLayer, [input], mode=mode, shift=shift, scale=scale, power=power, channel_axis=channel_axis
        )

    def add_scatter(self, data: ITensor, indices: ITensor, updates: ITensor, mode: ScatterMode) -> layers.IScatterLayer:
        return self._add(layers.IScatterLayer, [data, indices, updates], mode=mode)

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> layers.ISelectLayer:
        return self._add(layers.ISelectLayer, [condition, then_input, else_input])

    def add_shape(self, input: ITensor) -> layers.IShapeLayer:
        return self._add(layers.IShapeLayer, [input])

    def add_shuffle(self, input: ITensor) -> layers.IShuffleLayer:
        return self._add(layers.IShuffleLayer, [input])

    def add_slice(
        self, input: ITensor, start: Sequence[int], shape: Sequence[int], stride: Sequence[int]
    ) -> layers.ISliceLayer:
        return self._add(layers.ISliceLayer, [input], start=start, shape=shape, stride=stride)

    def add_softmax(self, input: ITensor) -> layers.ISoftMaxLayer:
        return self._add(layers.ISoftMaxLayer, [input])

    def add_squeeze(self, input: ITensor, axes: ITensor) -> layers.ISqueezeLayer:
        return self._add(layers.ISqueezeLayer, [input, axes])

    def add_topk(
        self, input: ITensor, op: TopKOperation, k: int, axes: int, indices_type: DataType = DataType.INT32
    ) -> layers.ITopKLayer:
        return self._add(layers.ITopKLayer, [input], op=op, k=k, axes=axes, indices_type=indices_type)

    def add_unary(self, input: ITensor, op: UnaryOperation) -> layers.IUnaryLayer:
        return self._add(layers.IUnaryLayer, [input], op=op)

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> layers.IUnsqueezeLayer:
        return self._add(layers.IUnsqueezeLayer, [input, axes])

    add_convolution = add_convolution_nd
    add_deconvolution = add_deconvolution_nd
    add_normalization_v2 = add_normalization
    add_padding = add_padding_nd
    add_pooling = add_pooling_nd
    add_scale = add_scale_nd

    def add_plugin_v2(self, inputs: Sequence[ITensor], plugin: Any) -> ILayer:
        return self.add_plugin_v3(inputs, [], plugin)

    def add_plugin_v3(self, inputs: Sequence[ITensor], shape_inputs: Sequence[ITensor], plugin: Any) -> ILayer:
        tensors = [tensor._native for tensor in (*inputs, *shape_inputs)]
        layer: Any = self._layer_of(self._native.add_plugin(native_plugin(plugin), tensors, len(shape_inputs)))
        layer.plugin = plugin
        return cast(ILayer, layer)

    def add_loop(self) -> "ILoop":
        return ILoop(self)


class ILoop:
    name = ""

    def __init__(self, network: NetworkBase) -> None:
        self._network = network
        self._number = network._native.add_loop()

    def add_trip_limit(self, tensor: ITensor, kind: TripLimit) -> layers.ITripLimitLayer:
        return self._network._add(layers.ITripLimitLayer, [tensor], loop=self._number, kind=kind)

    def add_recurrence(self, initial_value: ITensor) -> layers.IRecurrenceLayer:
        return self._network._add(layers.IRecurrenceLayer, [initial_value], loop=self._number)

    def add_iterator(self, tensor: ITensor, axis: int = 0, reverse: bool = False) -> layers.IIteratorLayer:
        return self._network._add(layers.IIteratorLayer, [tensor], loop=self._number, axis=axis, reverse=reverse)

    def add_loop_output(self, tensor: ITensor, kind: LoopOutput, axis: int = 0) -> layers.ILoopOutputLayer:
        return self._network._add(layers.ILoopOutputLayer, [tensor], loop=self._number, kind=kind, axis=axis)
