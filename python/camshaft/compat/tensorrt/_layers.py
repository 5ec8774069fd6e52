"""The kinds of layer, which differ only in their settings."""

from typing import Any

from camshaft.compat.tensorrt._basics import DataType, Dims, Weights
from camshaft.compat.tensorrt._layer_base import ILayer, Setting, reals
from camshaft.compat.tensorrt._layer_enums import (
    ActivationType,
    CumulativeOperation,
    ElementWiseOperation,
    FillOperation,
    GatherMode,
    InterpolationMode,
    LayerType,
    LoopOutput,
    MatrixOperation,
    PaddingMode,
    PoolingType,
    ReduceOperation,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    RNNDirection,
    RNNGateType,
    RNNInputMode,
    RNNOperation,
    SampleMode,
    ScaleMode,
    ScatterMode,
    TopKOperation,
    TripLimit,
    UnaryOperation,
)


class _WindowLayer(ILayer):
    stride_nd = Setting(Dims)
    stride = Setting(Dims, "stride_nd")
    pre_padding = Setting(Dims)
    post_padding = Setting(Dims)
    padding_nd = Setting(Dims, "pre_padding", "post_padding")
    padding = Setting(Dims, "pre_padding", "post_padding")
    padding_mode = Setting(PaddingMode)


class _KernelLayer(_WindowLayer):
    num_output_maps = Setting(int)
    num_groups = Setting(int)
    kernel_size_nd = Setting(Dims)
    kernel_size = Setting(Dims, "kernel_size_nd")
    dilation_nd = Setting(Dims)
    dilation = Setting(Dims, "dilation_nd")
    kernel = Setting(Weights)
    bias = Setting(Weights)


class IActivationLayer(ILayer, type=LayerType.ACTIVATION):
    activation_type = Setting(ActivationType)
    alpha = Setting(float)
    beta = Setting(float)

    @property
    def type(self) -> Any:
        """Assigning to it sets the function, as in TensorRT."""
        return super().type

    @type.setter
    def type(self, function: ActivationType) -> None:
        self.activation_type = function


class ICastLayer(ILayer, type=LayerType.CAST):
    to_type = Setting(DataType)


class IConcatenationLayer(ILayer, type=LayerType.CONCATENATION):
    axis = Setting(int)


class IConstantLayer(ILayer, type=LayerType.CONSTANT):
    shape = Setting(Dims)
    weights = Setting(Weights)


class IConvolutionLayer(_KernelLayer, type=LayerType.CONVOLUTION):
    pass


class ICumulativeLayer(ILayer, type=LayerType.CUMULATIVE):
    op = Setting(CumulativeOperation)
    exclusive = Setting(bool)
    reverse = Setting(bool)


class IDeconvolutionLayer(_KernelLayer, type=LayerType.DECONVOLUTION):
    pass


class IDequantizeLayer(ILayer, type=LayerType.DEQUANTIZE):
    axis = Setting(int)
    to_type = Setting(DataType)


class IEinsumLayer(ILayer, type=LayerType.EINSUM):
    equation = Setting(str)


class IElementWiseLayer(ILayer, type=LayerType.ELEMENTWISE):
    op = Setting(ElementWiseOperation)


class IFillLayer(ILayer, type=LayerType.FILL):
    shape = Setting(Dims)
    operation = Setting(FillOperation)
    alpha = Setting(float)
    beta = Setting(float)
    to_type = Setting(DataType)


class IFullyConnectedLayer(ILayer, type=LayerType.FULLY_CONNECTED):
    num_output_channels = Setting(int)
    kernel = Setting(Weights)
    bias = Setting(Weights)


class IGatherLayer(ILayer, type=LayerType.GATHER):
    axis = Setting(int)
    num_elementwise_dims = Setting(int)
    mode = Setting(GatherMode)


class IGridSampleLayer(ILayer, type=LayerType.GRID_SAMPLE):
    interpolation_mode = Setting(InterpolationMode)
    align_corners = Setting(bool)
    sample_mode = Setting(SampleMode)


class IIdentityLayer(ILayer, type=LayerType.IDENTITY):
    pass


class IIteratorLayer(ILayer, type=LayerType.ITERATOR):
    loop = Setting(int)
    axis = Setting(int)
    reverse = Setting(bool)


class ILoopOutputLayer(ILayer, type=LayerType.LOOP_OUTPUT):
    loop = Setting(int)
    axis = Setting(int)
    kind = Setting(LoopOutput)


class ILRNLayer(ILayer, type=LayerType.LRN):
    window_size = Setting(int)
    alpha = Setting(float)
    beta = Setting(float)
    k = Setting(float)


class IMatrixMultiplyLayer(ILayer, type=LayerType.MATRIX_MULTIPLY):
    op0 = Setting(MatrixOperation)
    op1 = Setting(MatrixOperation)


class INonZeroLayer(ILayer, type=LayerType.NON_ZERO):
    indices_type = Setting(DataType)


class INormalizationLayer(ILayer, type=LayerType.NORMALIZATION):
    axes = Setting(int)
    epsilon = Setting(float)
    num_groups = Setting(int)
    compute_precision = Setting(DataType)


class IOneHotLayer(ILayer, type=LayerType.ONE_HOT):
    axis = Setting(int)


class IPaddingLayer(ILayer, type=LayerType.PADDING):
    pre_padding_nd = Setting(Dims)
    post_padding_nd = Setting(Dims)
    pre_padding = Setting(Dims, "pre_padding_nd")
    post_padding = Setting(Dims, "post_padding_nd")


class IParametricReLULayer(ILayer, type=LayerType.PARAMETRIC_RELU):
    pass


class IPluginV2Layer(ILayer, type=LayerType.PLUGIN_V2):
    plugin: Any = None


class IPluginV3Layer(ILayer, type=LayerType.PLUGIN_V3):
    plugin: Any = None


class IPoolingLayer(_WindowLayer, type=LayerType.POOLING):
    pooling_type = Setting(PoolingType)
    window_size_nd = Setting(Dims)
    window_size = Setting(Dims, "window_size_nd")
    blend_factor = Setting(float)
    average_count_excludes_padding = Setting(bool)

    @property
    def type(self) -> Any:
        """Assigning to it sets the kind of pooling, as in TensorRT."""
        return super().type

    @type.setter
    def type(self, kind: PoolingType) -> None:
        self.pooling_type = kind


class IQuantizeLayer(ILayer, type=LayerType.QUANTIZE):
    axis = Setting(int)
    to_type = Setting(DataType)


class IRecurrenceLayer(ILayer, type=LayerType.RECURRENCE):
    loop = Setting(int)


class IReduceLayer(ILayer, type=LayerType.REDUCE):
    op = Setting(ReduceOperation)
    axes = Setting(int)
    keep_dims = Setting(bool)


class IResizeLayer(ILayer, type=LayerType.RESIZE):
    shape = Setting(Dims)
    scales = Setting(reals)
    resize_mode = Setting(InterpolationMode)
    coordinate_transformation = Setting(ResizeCoordinateTransformation)
    selector_for_single_pixel = Setting(ResizeSelector)
    nearest_rounding = Setting(ResizeRoundMode)
    cubic_coeff = Setting(float)
    exclude_outside = Setting(bool)

    @property
    def align_corners(self) -> bool:
        return self.coordinate_transformation is ResizeCoordinateTransformation.ALIGN_CORNERS

    @align_corners.setter
    def align_corners(self, aligns: bool) -> None:
        self.coordinate_transformation = ResizeCoordinateTransformation["ALIGN_CORNERS" if aligns else "ASYMMETRIC"]


class IReverseSequenceLayer(ILayer, type=LayerType.REVERSE_SEQUENCE):
    batch_axis = Setting(int)
    sequence_axis = Setting(int)


class IRNNv2Layer(ILayer, type=LayerType.RNN_V2):
    op = Setting(RNNOperation, "operation")
    direction = Setting(RNNDirection)
    input_mode = Setting(RNNInputMode)
    num_layers = Setting(int)
    hidden_size = Setting(int)
    max_seq_length = Setting(int)
    hidden_state = property(lambda self: self.get_input(1), lambda self, tensor: self.set_input(1, tensor))
    cell_state = property(lambda self: self.get_input(2), lambda self, tensor: self.set_input(2, tensor))
    seq_lengths = property(lambda self: self.get_input(3), lambda self, tensor: self.set_input(3, tensor))

    def set_weights_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool, weights: Any) -> None:
        Setting(Weights, f"weights {'w' if is_w else 'r'} {layer_index} {int(gate)}").__set__(self, weights)

    def set_bias_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool, bias: Any) -> None:
        Setting(Weights, f"bias {'w' if is_w else 'r'} {layer_index} {int(gate)}").__set__(self, bias)


class IScaleLayer(ILayer, type=LayerType.SCALE):
    mode = Setting(ScaleMode)
    shift = Setting(Weights)
    scale = Setting(Weights)
    power = Setting(Weights)
    channel_axis = Setting(int)


class IScatterLayer(ILayer, type=LayerType.SCATTER):
    mode = Setting(ScatterMode)
    axis = Setting(int)


class ISelectLayer(ILayer, type=LayerType.SELECT):
    pass


class IShapeLayer(ILayer, type=LayerType.SHAPE):
    pass


class IShuffleLayer(ILayer, type=LayerType.SHUFFLE):
    first_transpose = Setting(Dims)
    reshape_dims = Setting(Dims)
    second_transpose = Setting(Dims)
    zero_is_placeholder = Setting(bool)


class ISliceLayer(ILayer, type=LayerType.SLICE):
    start = Setting(Dims)
    shape = Setting(Dims)
    stride = Setting(Dims)
    axes = Setting(Dims)
    mode = Setting(SampleMode)


class ISoftMaxLayer(ILayer, type=LayerType.SOFTMAX):
    axes = Setting(int)


class ISqueezeLayer(ILayer, type=LayerType.SQUEEZE):
    pass


class ITopKLayer(ILayer, type=LayerType.TOPK):
    op = Setting(TopKOperation)
    k = Setting(int)
    axes = Setting(int)
    indices_type = Setting(DataType)


class ITripLimitLayer(ILayer, type=LayerType.TRIP_LIMIT):
    loop = Setting(int)
    kind = Setting(TripLimit)


class IUnaryLayer(ILayer, type=LayerType.UNARY):
    op = Setting(UnaryOperation)


class IUnsqueezeLayer(ILayer, type=LayerType.UNSQUEEZE):
    pass
