"""The models behind the engine files in engines/, and how their runs are stored."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

import camshaft
from backends.operator_cases.case import Case, case, choice, cycle, data, each, integers, normal, uniform, weight
from small_models import parse

ENGINES = Path(__file__).with_name("engines")


@dataclass(frozen=True)
class Frozen:
    model: onnx.ModelProto
    runs: list[dict]
    options: dict = field(default_factory=dict)

    def build(self, device):
        return camshaft.build(self.model, device=device, **self.options)


def from_case(example: Case, **options):
    precision = options.get("precision", "fp32")
    model = example.model(precision)
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 2) for domain in ("ai.onnx.ml", "frozen"))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 11
    return Frozen(model, [example.feeds(size, precision, seed) for seed, size in enumerate(example.sizes)], options)


def register_custom_operator():
    camshaft.register_operator(
        "frozen", "Scale", version=3, infer=lambda x, **_: x, run=lambda x, *, gain: x * np.float32(gain)
    )


FLOAT_FUNCTIONS = case(
    "float_functions",
    each(
        "u# = @(x)",
        *("Neg", "Abs", "Sign", "Sqrt", "Exp", "Log", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"),
        *("Tanh", "Asinh", "Atanh", "Erf", "Sigmoid"),
    )
    + "\n"
    + each(
        "v# = @(y)", "Floor", "Ceil", "Round", "Elu", "Softplus", "Gelu", 'Gelu<approximate="tanh">', "IsNaN", "IsInf"
    )
    + "\n"
    + each("b# = @(x, y)", "Add", "Sub", "Mul", "Div", "Mod<fmod=1>", "Pow", "Min", "Max", "Less", "LessOrEqual")
    + """
    above = Add(x, $1.5)  hyperbolic = Acosh(above)  root = Sqrt(above)  inverse = Reciprocal(root)
    positive = Greater(y, $0.0)  chosen = Where(positive, x, y)  whole = Cast<to=6>(y)""",
    x=data("f32[n,5]", uniform(0.1, 0.9)),
    y=data("f32[n,5]", normal(0, 2)),
    sizes="n=3",
)

INTEGER_FUNCTIONS = case(
    "integer_functions",
    each("s# = @(a, b)", "Div", "Mod", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
    + """
    flipped = BitwiseNot(a)  left = BitShift<direction="LEFT">(u, by)  right = BitShift<direction="RIGHT">(u, by)
    decoded = DequantizeLinear(u, $0.5)  product = MatMulInteger(u, by)""",
    a="i64[n]",
    b=data("i64[n]", integers(1, 9)),
    u="u8[3,3]",
    by=data("u8[3,3]", integers(0, 4)),
    sizes="n=9",
)

INDEXING = case(
    "indexing",
    """
    turned = Transpose<perm=[1, 0, 2]>(x)  flat = Reshape(turned, $[-1, 2])
    thinned = Slice(x, $[-1], $[0], $[1], $[-2])
    padded = Pad(x, $[0, 1, 0, 0, 2, 1], $7.0)  joined = Concat<axis=0>(x, other)  picked = Gather<axis=2>(x, i)
    size = Shape(x)  rows = Gather(size, $0)  counted = Range($0, rows, $1)  spread = Expand(rows, $[2, 3])
    tiled = Expand(row, size)  top, top_at = TopK(x, $[2])  running = CumSum(x, $1)
    as_floats = Cast<to=1>(size)  scaled = Mul(as_floats, $0.7)  floored = Floor(scaled)  ends = Cast<to=7>(floored)
    corner = Slice(x, $[0, 0, 0], ends)  blocks = Reshape(x, $[0, -1, 2, 4])
    """
    + each("r# = Reduce@(x, $[1])", "Sum", "Prod", "Min", "Max", "Mean")
    + "\n"
    + each("a# = Arg@<axis=1>(x)", "Min", "Max")
    + "\n"
    + each('s# = ScatterElements<reduction="@">(row, i, updates)', "none", "add", "mul", "min", "max"),
    x="f32[n,t,4]",
    other="f32[m,t,4]",
    row="f32[4]",
    i=data("i64[2]", lambda random, _: random.permutation(4)[:2] - 4),
    updates="f32[2]",
    sizes="n=2 m=1 t=4; n=3 m=0 t=6",
)

CONVOLUTIONS = case(
    "convolutions",
    """
    c = Conv<pads=[1, 0, 1, 2], strides=[2, 1], dilations=[1, 2]>(image, w, bias)  active = Relu(c)
    grouped = Conv<group=8, auto_pad="SAME_UPPER", strides=[2, 2]>(active, each_channel)
    grown = ConvTranspose<strides=[2, 2]>(grouped, up)
    most = MaxPool<kernel_shape=[2, 2]>(grown)  mean = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(most)
    by_group = GroupNormalization<num_groups=2>(active, bias, bias)  by_channel = InstanceNormalization(c, bias, bias)
    resized = Resize<mode="linear">(image, "", $[1.0, 1.0, 1.5, 0.5])""",
    image="f32[n,3,h,w]",
    w=weight("f32[8,3,3,3]"),
    bias=weight("f32[8]"),
    each_channel=weight("f32[8,1,3,3]"),
    up=weight("f32[8,2,2,2]"),
    sizes="n=1 h=6 w=6; n=2 h=5 w=8",
)

TRANSFORMER = case(
    "transformer",
    """
    embedded = Gather(table, ids)  x, mean, scale = LayerNormalization(embedded, gain, gain)
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    attended = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(q, k, v)
    sum = Add(attended, x)  normal = RMSNormalization(sum, gain)  logits = MatMul(normal, wq)
    shares = Softmax(logits)  logarithms = LogSoftmax(logits)""",
    opset=23,
    ids=data("i64[n,t]", integers(0, 9)),
    table=weight("f32[10,16]"),
    gain=weight("f32[16]", uniform(0.5, 1)),
    wq=weight("f32[16,16]"),
    wk=weight("f32[16,16]"),
    wv=weight("f32[16,16]"),
    sizes="n=1 t=4; n=2 t=7",
)

CONTROL_FLOW = case(
    "control_flow",
    """
    size = Size(x)  is_long = Greater(size, $8)
    branch = If(is_long) <then_branch = a () => (p) { p = Concat<axis=0>(x, x) },
                          else_branch = b () => (q) { q = Tanh(x) }>
    grown, steps = Loop(trips, $True, x) <body = c (int64 i, bool go, h) => (again, next, step) {
      halved = Mul(x, $0.5)  next = Concat<axis=0>(h, halved)  again = Less(i, $2)  step = Identity(i) }>
    total, running = Scan<num_scan_inputs=1, body = d (sum, row) => (more, kept) {
      more = Add(sum, row)  kept = Neg(more) }>(start, x)
    states, last = GRU<hidden_size=2>(series, w, r)""",
    x="f32[n,4]",
    trips=data("i64[]", integers(1, 5)),
    start="f32[4]",
    series="f32[n,1,3]",
    w=weight("f32[1,6,3]"),
    r=weight("f32[1,6,2]"),
    sizes="n=1; n=3; n=2",
)

DATA_DEPENDENT = case(
    "data_dependent",
    """
    where = NonZero(labels)  distinct = Unique(labels)
    kept = NonMaxSuppression(boxes, scores, $[5], $[0.2], $[0.1])
    noise = RandomUniformLike<low=2.0, high=3.0>(scores)  noise_floor = Floor(noise)""",
    opset=21,
    labels=data("i64[n]", integers(0, 3)),
    boxes=data("f32[1,n,4]", uniform(0, 1)),
    scores=data("f32[1,2,n]", uniform(0, 1)),
    sizes="n=3; n=12",
)

HOST_CALLS = case(
    "host_calls",
    """
    text = Cast<to=8>(numbers)  twice = StringConcat(text, text)  parsed = Cast<to=7>(twice)
    has_one = RegexFullMatch<pattern=".*1.*">(text)  parts, counts = StringSplit<delimiter="1">(twice)
    kept = StringNormalizer<stopwords=["1"], is_case_sensitive=1, locale="C">(text)
    labels = ai.onnx.ml.LabelEncoder<keys_int64s=[1, 2], values_strings=["un", "deux"]>(numbers)
    pairs = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0],
                            ngram_indexes=[0, 1], pool_int64s=[1, 2]>(numbers)
    volume = Det(matrix)""",
    numbers=data("i64[n]", integers(1, 3)),
    matrix="f32[3,3]",
    sizes="n=8",
)

# onnxruntime has none of these operators.
BEYOND_ONNXRUNTIME = case(
    "beyond_onnxruntime",
    """
    pixels = ImageDecoder(file)  bits = BitCast<to=6>(x)  products = CumProd(x, $0)
    scaled = frozen.Scale<gain=2.5>(x)""",
    opset=26,
    file=data("u8[n]", lambda *_: np.frombuffer(b"P6 2 1 255\n" + bytes(range(1, 7)), np.uint8)),
    x="f32[3]",
    sizes="n=17",
)

# Quantized weights have over 1,024 elements, or the build would fold them to floats.
NARROW_WEIGHTS = case(
    "narrow_weights",
    """
    fours = Cast<to=22>(nibbles)  by_block = DequantizeLinear<axis=0, block_size=16>(fours, block_scales)
    int4_product = MatMul(x, by_block)
    unsigned = Cast<to=21>(codes)  middle = Cast<to=21>(eights)
    by_column = DequantizeLinear(unsigned, column_scales, middle)  uint4_product = MatMul(x, by_column)
    e4m3 = Cast<to=17>(w)  float_weights = DequantizeLinear(e4m3, $0.5)
    small = QuantizeLinear<output_dtype=17>(x, $0.25)  rounded = DequantizeLinear(small, $0.25)
    float8_product = MatMul(rounded, float_weights)
    e5m2 = Cast<to=19>(x)  coarse = Cast<to=1>(e5m2)""",
    opset=21,
    x="f32[n,32]",
    nibbles=weight("i8[32,40]", integers(-8, 7)),
    block_scales=weight("f32[2,40]", uniform(0.05, 0.1)),
    codes=weight("u8[32,40]", integers(0, 15)),
    eights=weight("u8[40]", integers(7, 9)),
    column_scales=weight("f32[40]", uniform(0.05, 0.1)),
    w=weight("f32[32,40]"),
    sizes="n=1; n=5",
)

N_BIT_PRODUCTS = case(
    "n_bit_products",
    """
    symmetric = com.microsoft.MatMulNBits<K=64, N=24, bits=4, block_size=32>(x, fours, scales)
    shifted = com.microsoft.MatMulNBits<K=64, N=24, bits=4, block_size=32>(x, fours, scales, zeros, "", bias)
    wide = com.microsoft.MatMulNBits<K=64, N=24, bits=8, block_size=32>(x, eights, scales)""",
    x="f32[1,n,64]",
    fours=weight("u8[24,2,16]", integers(0, 255)),
    eights=weight("u8[24,2,32]", integers(0, 255)),
    scales=weight("f32[24,2]", uniform(0.01, 0.02)),
    zeros=weight("u8[24,1]", integers(0, 255)),
    bias=weight("f32[24]"),
    sizes="n=1; n=3",
)

# The scales are powers of two and the image holds whole numbers, so that every sum is exact on every device.
QUANTIZED = case(
    "quantized",
    """
    q = QuantizeLinear(image, $0.5, middle)  x = DequantizeLinear(q, $0.5, middle)
    filters = DequantizeLinear<axis=0>(w, scales)  c = Conv<pads=[1, 1, 1, 1]>(x, filters)  active = Relu(c)
    q2 = QuantizeLinear<output_dtype=3>(active, $0.25)  y = DequantizeLinear(q2, $0.25)
    pooled = GlobalMaxPool(y)  flat = Flatten(pooled)
    matrix = DequantizeLinear(m, $0.015625)  logits = MatMul(flat, matrix)
    integer_conv = ConvInteger(q, w, middle)
    codes, step, zero = DynamicQuantizeLinear(flat)  integer_product = MatMulInteger(codes, m, zero)""",
    opset=21,
    image=data("f32[n,4,5,5]", integers(-6, 6)),
    middle=weight("u8[]", integers(120, 130)),
    w=weight("i8[32,4,3,3]", integers(-50, 50)),
    scales=weight("f32[32]", choice(1 / 32, 1 / 64)),
    m=weight("i8[32,40]", integers(-50, 50)),
    sizes="n=1; n=2",
)

RECURRENT = case(
    "recurrent",
    """
    both, hidden, cell = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, b, lengths, start, start, peepholes)
    plain = LSTM<hidden_size=4>(x, forward_w, forward_r)""",
    x="f32[t,n,3]",
    w=weight("f32[2,16,3]", normal(0, 0.5)),
    r=weight("f32[2,16,4]", normal(0, 0.5)),
    b=weight("f32[2,32]"),
    lengths=data("i32[n]", integers(1, 3)),
    start="f32[2,n,4]",
    peepholes=weight("f32[2,12]"),
    forward_w=weight("f32[1,16,3]", normal(0, 0.5)),
    forward_r=weight("f32[1,16,4]", normal(0, 0.5)),
    sizes="t=3 n=1; t=6 n=3",
)

CACHED_ATTENTION = case(
    "cached_attention",
    """
    attended, keys, values = Attention<is_causal=1>(q, k, v, "", past_keys, past_values)""",
    opset=23,
    q="f32[1,4,t,16]",
    k="f32[1,2,t,16]",
    v="f32[1,2,t,16]",
    past_keys="f32[1,2,p,16]",
    past_values="f32[1,2,p,16]",
    sizes="t=3 p=0; t=1 p=3; t=2 p=4",
)

GROUP_QUERY_ATTENTION = case(
    "group_query_attention",
    """
    attended, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
        q, k, v, past_keys, past_values, last, total, cos, sin)""",
    q="f32[2,1,64]",
    k="f32[2,1,32]",
    v="f32[2,1,32]",
    past_keys="f32[2,2,p,16]",
    past_values="f32[2,2,p,16]",
    last=data("i32[2]", cycle(4, 2)),
    total=data("i32[]", cycle(5)),
    cos=weight("f32[8,8]", uniform(-1, 1)),
    sin=weight("f32[8,8]", uniform(-1, 1)),
    sizes="p=4; p=7",
)

SUPPRESSION = case(
    "suppression",
    """
    by_corners = NonMaxSuppression(boxes, scores, $[4], $[0.3], $[0.2])
    by_centres = NonMaxSuppression<center_point_box=1>(boxes, scores, limit, overlap)""",
    boxes=data("f32[2,n,4]", uniform(0, 1)),
    scores=data("f32[2,3,n]", uniform(0, 1)),
    limit=data("i64[1]", integers(3, 9)),
    overlap=data("f32[1]", uniform(0.1, 0.4)),
    sizes="n=5; n=40",
)

PORTS = parse(
    """g (seq(float[n]) items, float[m] item, optional(float[2]) maybe) => (seq(float[k]) more, bool given) {
        more = SequenceInsert(items, item)
        given = OptionalHasElement(maybe)
    }"""
)
DEFERRED = parse(
    """g (float[2, 3] x, int64[1] axes) => (float[n] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        weighted = Mul(x, w)
        y = ReduceSum<keepdims=0>(weighted, axes)
    }"""
)
PAIR = np.float32([1, 2])
LEVELS_AND_BLOCKS = case(
    "levels_and_blocks",
    """levels = QuantizeLinear(x, $0.03125, zero)  a = DequantizeLinear(levels, $0.03125, zero)
       w = DequantizeLinear(bytes, $0.0078125)  y = MatMul(a, w)
       sums = MatMulInteger(levels, bytes, zero)  convolved = ConvInteger<pads=[1, 1]>(levels, filters, zero)
       blocked = com.microsoft.MatMulNBits<K=48, N=30, block_size=16>(x, codes, scales, zeros)""",
    sizes="n=1; n=3",
    x="f32[n,4,48]",
    zero=weight("u8[]"),
    bytes=weight("i8[48,30]"),
    filters=weight("u8[5,4,3]"),
    codes=weight("u8[30,3,8]", integers(0, 255)),
    scales=weight("f32[90]", uniform(0.01, 0.1)),
    zeros=weight("u8[60]", integers(0, 255)),
)
FLOAT8 = case(
    "float8",
    """zero = Cast<to=17>($0.0)  levels = QuantizeLinear(x, $0.03125, zero)
       a = DequantizeLinear(levels, $0.03125, zero)  codes = Cast<to=17>(numbers)
       w = DequantizeLinear(codes, $0.25)  y = MatMul(a, w)""",
    sizes="n=1; n=3",
    x="f32[n,48]",
    numbers=weight("f32[48,32]"),
)
SAMPLES_AND_KEYS = case(
    "samples_and_keys",
    """y = RoiAlign<output_height=2, output_width=3>(x, boxes, images)
       labels = ai.onnx.ml.LabelEncoder<keys_int64s=[1, -4], values_int64s=[7, 8]>(images)""",
    sizes="n=1; n=3",
    opset=21,
    x="f32[2,3,8,8]",
    boxes=data("f32[n,4]", cycle(0, 1, 7, 6, 2.5, 3, 4, 5)),
    images=data("i64[n]", cycle(1, 0)),
)
SPECTRA_AND_TABLES = case(
    "spectra_and_tables",
    """spectrum = DFT<onesided=1>(real)  signal = DFT<inverse=1>(complex)  inverses = com.microsoft.Inverse(square)
       labels = ai.onnx.ml.LabelEncoder<keys_int64s=[1, -4, 3, 8589934592], values_int64s=[7, 8, 9, 5]>(tokens)
       words = Cast<to=8>(tokens)
       ranks = ai.onnx.ml.LabelEncoder<keys_strings=["3", "1", "-4"], values_int64s=[0, 1, 2]>(words)
       counts = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=1, ngram_counts=[0, 2],
                                ngram_indexes=[3, 0, 1, 2], pool_int64s=[1, 3, 1, 3, -4, 1]>(tokens)""",
    sizes="n=1 t=8; n=3 t=19",
    opset=21,
    real="f32[n,t,1]",
    complex="f32[n,12,2]",
    square=data("f32[n,5,5]", lambda random, shape: random.normal(size=shape) + 6 * np.eye(5)[::-1]),
    tokens=data("i64[n,t]", choice(1, 3, -4, 6, 2**33)),
)

WHOLE_LAYERS = case(
    "whole_layers",
    """y, last = GRU<hidden_size=4, direction="bidirectional", linear_before_reset=1>(x, w, r, b, lengths, h_in)
       h_out = Identity(last)  both = LSTM<hidden_size=4, direction="reverse">(x, lstm_w, lstm_r)
       raw = MatMul(q, k)  levels = QuantizeLinear(raw, $0.125, zero)  scores = DequantizeLinear(levels, $0.125, zero)
       shares = Softmax(scores)  bytes = QuantizeLinear(shares, $0.00390625)
       weights = DequantizeLinear(bytes, $0.00390625)  attended = MatMul(weights, v)""",
    sizes="t=3 n=1; t=6 n=3",
    opset=21,
    x="f32[t,n,3]",
    w=weight("f32[2,12,3]", normal(0, 0.5)),
    r=weight("f32[2,12,4]", normal(0, 0.5)),
    b=weight("f32[2,24]"),
    lengths=data("i32[n]", integers(1, 3)),
    h_in="f32[2,n,4]",
    lstm_w=weight("f32[1,16,3]", normal(0, 0.5)),
    lstm_r=weight("f32[1,16,4]", normal(0, 0.5)),
    zero=weight("i8[]", integers(3, 9)),
    q="f32[n,2,t,8]",
    k="f32[n,2,8,t]",
    v="f32[n,2,t,8]",
)

CAPS_AND_EXPERTS = case(
    "caps_and_experts",
    """y = Attention<softcap=2.0>(q, k, v)
       own = Gather(w, experts)  column = Unsqueeze(x, $[2])  product = MatMul(own, column)""",
    opset=23,
    sizes="n=2 t=5",
    q="f32[n,2,t,8]",
    k="f32[n,2,t,8]",
    v="f32[n,2,t,8]",
    x="f32[n,8]",
    w=weight("f32[3,4,8]"),
    experts=data("i64[n]", integers(0, 2)),
)

MODELS = {
    **{
        example.name: from_case(example)
        for example in (
            *(FLOAT_FUNCTIONS, INTEGER_FUNCTIONS, INDEXING, CONVOLUTIONS, TRANSFORMER),
            *(CONTROL_FLOW, DATA_DEPENDENT, HOST_CALLS, BEYOND_ONNXRUNTIME),
            *(NARROW_WEIGHTS, N_BIT_PRODUCTS, QUANTIZED, RECURRENT, CACHED_ATTENTION, GROUP_QUERY_ATTENTION),
            SUPPRESSION,
        )
    },
    **{
        f"{example.name}_fp16": from_case(example, precision="fp16")
        for example in (NARROW_WEIGHTS, N_BIT_PRODUCTS, RECURRENT, CACHED_ATTENTION)
    },
    "convolutions_fp16": from_case(CONVOLUTIONS, precision="fp16", shapes={"image": (1, 3, 6, 6)}, notes={"é": "ü"}),
    "transformer_fp16": from_case(TRANSFORMER, precision="fp16", keep_fp32="LogSoftmax"),
    "transformer_bf16": from_case(TRANSFORMER, precision="bf16"),
    "levels_and_blocks": from_case(LEVELS_AND_BLOCKS),
    "float8": from_case(FLOAT8, precision="fp8"),
    "whole_layers": from_case(WHOLE_LAYERS, state={"h_in": "h_out"}),
    "samples_and_keys": from_case(SAMPLES_AND_KEYS),
    "spectra_and_tables": from_case(SPECTRA_AND_TABLES),
    "caps_and_experts": from_case(CAPS_AND_EXPERTS),
    "refittable": from_case(CONVOLUTIONS, refittable=True),
    "overridable": from_case(CAPS_AND_EXPERTS, overridable="w"),
    "ports": Frozen(
        PORTS, [{"items": [PAIR], "item": PAIR[:1]}, {"items": [PAIR, -PAIR], "item": PAIR, "maybe": PAIR}]
    ),
    "deferred": Frozen(DEFERRED, [{"x": np.ones((2, 3), np.float32), "axes": np.array([axis])} for axis in (0, 1)]),
}


def save_runs(path, runs):
    """Each run is a dict of "inputs" and "outputs". Arrays are named RUN/ROLE/NAME, with /POSITION in a sequence."""
    arrays = {}
    for number, run in enumerate(runs):
        for role, values in run.items():
            for name, value in values.items():
                key = f"{number}/{role}/{name}"
                arrays |= (
                    {f"{key}/{i}": item for i, item in enumerate(value)} if isinstance(value, list) else {key: value}
                )
    np.savez_compressed(path, **{key: a.astype(str) if a.dtype == object else a for key, a in arrays.items()})


def load_runs(path):
    runs = {}
    for key, stored in np.load(path).items():
        number, role, name, *position = key.split("/")
        array = stored.astype(object) if stored.dtype.kind == "U" else stored
        values = runs.setdefault(number, {}).setdefault(role, {})
        values[name] = [*values.get(name, []), array] if position else array
    return list(runs.values())
