"""If, Loop, Scan, and sizes that come from data."""

from .case import case, data, integers, uniform, weight

TRIPS = data("i64[]", integers(0, 40))


def independent_trips(name, nodes, trips=TRIPS, **inputs):
    """`nodes` make `out` from the trip's number `i` and its `row` of the table."""
    return case(
        f"loop_independent_{name}",
        f"""y = Loop(trips, "") <body = b (int64 i, bool c) => (c, out) {{ row = Gather(x, i)  {nodes} }}>""",
        trips=trips,
        **inputs,
    )


CASES = [
    independent_trips("rows", "out = Relu(row)", x="f32[m,n]", sizes="m=40 n=0; m=41 n=1; m=50 n=12"),
    independent_trips(
        "of_no_trips", "out = Gather(row, $3)", data("i64[]", integers(-2, 0)), x="f32[m,4]", sizes="m=0; m=2"
    ),
    independent_trips(
        "products",
        "p = MatMul(row, w)  s = Softmax(p)  q = MatMul(v, s)  t = Transpose(row)  out = MatMul(t, q)",
        x="f32[40,8,16]",
        w=weight("f32[16,24]"),
        v="f32[8,8]",
    ),
    independent_trips(
        "images",
        "f = Conv<pads=[1,1,1,1]>(row, w)  out = MaxPool<kernel_shape=[2,2]>(f)",
        x="f32[40,n,3,6,7]",
        w=weight("f32[8,3,3,3]"),
        sizes="n=1; n=2",
    ),
    independent_trips(
        "indices",
        """best, places = TopK(row, $[3])  own = GatherElements<axis=1>(row, places)  shared = Gather(table, places)
           sum = Add(own, shared)  padded = Pad(sum, $[0, 1, 0, 2])  out = CumSum(padded, $1)""",
        x="f32[40,5,9]",
        table="f32[9]",
        half=False,
    ),
    case(
        "loop_independent_totals",
        """
         sum, most, same = Loop(trips, starts, a, a, a) <body = b (int64 i, bool c, s, m, k) => (c, s2, m2, k2) {
           row = Gather<axis=1>(x, i)  scaled = Mul(row, k)  s2 = Add(scaled, s)
           m2 = Max(m, row)  k2 = Identity(k) }>""",
        trips=TRIPS,
        starts="bool[]",
        a="f32[n]",
        x="f32[n,40]",
        sizes="n=1; n=7; n=7",
    ),
    case(
        "loop_of_many_trips",
        """
         y, numbers = Loop(trips, "", x) <body = b (int64 i, bool c, h) => (c, next, number) {
           twice = Mul(h, $3)  sum = Add(twice, i)  next = Mod(sum, $1009)  number = Identity(i) }>""",
        trips=data("i64[]", integers(513, 600)),
        x="i64[5]",
    ),
    case(
        "if_on_an_input",
        """
         r = If(c) <then_branch = a () => (p) { p = MatMul(x, w) }, else_branch = b () => (q) { q = Tanh(x) }>
         y = Relu(r)""",
        c="bool[]",
        x="f32[n,16]",
        w=weight("f32[16,24]"),
        sizes="n=1; n=2; n=5; n=2; n=0; n=3",
    ),
    case(
        "if_on_data",
        """
         first = Gather(x, $0)  c = Less(first, $0.0)
         y = If(c) <then_branch = a () => (p) { p = Concat<axis=0>(x, x) },
                    else_branch = b () => (q) { q = Identity(x) }>""",
        x="f32[n]",
        sizes="n=1; n=2; n=3; n=9; n=9",
    ),
    case(
        "if_on_a_size",
        """
         n = Size(x)  odd = Mod(n, $2)  c = Equal(odd, $0)
         y = If(c) <then_branch = a () => (p) { pairs = Reshape(x, $[-1, 2])  p = ReduceMax<keepdims=0>(pairs, $[1]) },
                    else_branch = b () => (q) { q = Neg(x) }>""",
        x="f32[n]",
        sizes="n=4; n=5; n=600; n=7",
    ),
    case(
        "loop_counted",
        """
         y, all = Loop(trips, "", x) <body = b (int64 i, bool c, h) => (c, next, kept) {
           p = MatMul(h, w)  s = Add(p, x)  next = Sigmoid(s)  kept = Neg(next) }>""",
        trips=TRIPS,
        x="f32[n,8]",
        w=weight("f32[8,8]"),
        sizes="n=1; n=0; n=3",
    ),
    case(
        "loop_never_entered",
        """
         y, all = Loop(trips, "", x) <body = b (int64 i, bool c, h) => (c, next, kept) {
           next = Exp(h)  kept = Neg(h) }>""",
        trips=data("i64[]", integers(-3, 0)),
        x="f32[4]",
    ),
    case(
        "loop_until_small",
        """
         y, steps = Loop("", $True, x) <body = b (int64 i, bool c, h) => (more, next, step) {
           next = Mul(h, $0.5)  most = ReduceMax<keepdims=0>(next)  more = Greater(most, $0.01)
           step = Identity(i) }>""",
        x=data("f32[5000]", uniform(1, 900)),
    ),
    case(
        "loop_with_growing_state",
        """
         y = Loop(trips, "", x) <body = b (int64 i, bool c, h) => (c, next) {
           row = Gather(table, i)  rows = Unsqueeze(row, $[0])  next = Concat<axis=0>(h, rows) }>""",
        trips=TRIPS,
        x="f32[1,6]",
        table=weight("f32[40,6]"),
    ),
    case(
        "loop_swaps_its_state",
        """
         p, q = Loop(trips, "", x, y) <body = b (int64 i, bool c, u, v) => (c, first, second) {
           first = Identity(v)  second = Add(u, v) }>""",
        trips=TRIPS,
        x="i64[5]",
        y="i64[5]",
    ),
    case(
        "loops_nested",
        """
         y = Loop(trips, "", x) <body = outer (int64 i, bool c, h) => (c, next) {
           next = Loop(i, "", h) <body = inner (int64 j, bool d, g) => (d, sum) { sum = Add(g, j) }> }>""",
        trips=data("i64[]", integers(5, 9)),
        x="i64[3]",
    ),
    case(
        "loop_of_counts",
        """
         counts = Loop(trips, "") <body = b (int64 i, bool c) => (c, count) {
           above = Greater(x, i)  where = NonZero(above)  count = Size(where) }>""",
        trips=data("i64[]", integers(20, 60)),
        x="i64[30]",
    ),
    case(
        "scan",
        """
         total, running = Scan<num_scan_inputs=1, body = b (sum, row) => (next, kept) {
           next = Max(sum, row)  kept = Sub(next, row) }>(start, x)""",
        start="f32[8]",
        x="f32[t,8]",
        sizes="t=1; t=33",
    ),
    case(
        "size_from_float_arithmetic",
        """
         s = Shape(x)  f = Cast<to=1>(s)  part = Mul(f, $0.7)  whole = Floor(part)  n = Cast<to=7>(whole)
         y = Slice(x, $[0], n)""",
        x="f32[n]",
        sizes="n=10; n=1; n=4099; n=30",
    ),
    case(
        "size_from_data",
        "n = ReduceMax<keepdims=0>(lengths) r = Range($0, n, $1) y = Less(r, lengths)",
        lengths=data("i64[b,1]", integers(0, 90)),
        sizes="b=1; b=4",
    ),
    case("host_work_between_kernels", "t = Tanh(x) d = Det(t) y = Abs(d)", x="f32[n,2,2]", sizes="n=0; n=30"),
]
