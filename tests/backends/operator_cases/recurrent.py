"""RNN, GRU and LSTM layers."""

from .case import case, data, integers, normal, weight

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(name, operator, hidden, sizes, direction="forward", *, attributes="", has_state=False):
    ways, columns = 2 if direction == "bidirectional" else 1, hidden * GATES[operator]
    states = ["h", "c"][: 2 if operator == "LSTM" else 1]
    given = {"lengths": data("i32[n]", integers(0, 6))} | dict.fromkeys(states, f"f32[{ways},n,{hidden}]")
    given = given if has_state else {}
    return case(
        f"{operator.lower()}_{name}",
        f"""y, {", ".join(f"last_{state}" for state in states)} =
            {operator}<hidden_size={hidden}, direction="{direction}"{attributes}>({", ".join([*"xwrb", *given])})""",
        x="f32[t,n,5]",
        w=weight(f"f32[{ways},{columns},5]", normal(0, 0.4)),
        r=weight(f"f32[{ways},{columns},{hidden}]", normal(0, 0.8 / hidden**0.5)),
        b=weight(f"f32[{ways},{2 * columns}]", normal(0, 0.4)),
        sizes=sizes,
        **given,
    )


AS_IN_PYTORCH = ", linear_before_reset=1"
CASES = [
    layer("bidirectional", "LSTM", 8, "t=7 n=2; t=1 n=1; t=40 n=300", "bidirectional"),
    layer("wide", "LSTM", 200, "t=9 n=19; t=30 n=1; t=3 n=70", "bidirectional"),
    layer("filling_a_cluster", "LSTM", 256, "t=12 n=16; t=2 n=3", "bidirectional", has_state=True),
    layer("widest_of_a_cluster", "LSTM", 316, "t=5 n=9"),
    layer("filling_a_block", "LSTM", 128, "t=11 n=17"),
    layer("widest", "LSTM", 1024, "t=3 n=3"),
    layer("with_state", "LSTM", 45, "t=6 n=5; t=8 n=1", "bidirectional", has_state=True),
    layer("clipped", "LSTM", 8, "t=6 n=2", attributes=", clip=0.7"),
    layer("reverse", "GRU", 8, "t=7 n=2; t=1 n=1", "reverse"),
    layer("reset_last", "GRU", 130, "t=50 n=1; t=4 n=11", attributes=AS_IN_PYTORCH),
    layer("with_state", "GRU", 64, "t=7 n=9; t=6 n=2", "reverse", attributes=AS_IN_PYTORCH, has_state=True),
    layer("wide", "RNN", 99, "t=9 n=10", "bidirectional"),
    layer("forward", "RNN", 8, "t=7 n=2; t=1 n=1; t=20 n=0"),
]
