"""Runs an engine with its inputs and outputs in one block of the caller's memory, where they overlap."""

import importlib.util

import numpy as np

SHIFTS = [0, 0, 0, 16, 8]  # An input's own buffer, one that kernels can write, and one that is misaligned for them.
NUMBERS = "biuf"


def array_library(engine, random):
    if engine.device == "cpu" or importlib.util.find_spec("cupy") is None or random.random() < 0.25:
        return np
    return importlib.import_module("cupy")


def lay_out(inputs, outputs, random):
    """Where each array starts, and the size of the block. Most outputs lie on an input, of their size if one is."""
    room = (max((array.nbytes for array in (*inputs.values(), *outputs.values())), default=0) // 256 + 2) * 256
    input_starts = {name: number * room for number, name in enumerate(inputs)}
    free, output_starts = list(inputs), {}
    for number, (name, output) in enumerate(outputs.items(), len(inputs)):
        start = number * room
        if free and random.random() < 0.8:
            chosen = random.choice([each for each in free if inputs[each].nbytes == output.nbytes] or free)
            free.remove(chosen)
            start = input_starts[chosen]
        output_starts[name] = start + random.choice(SHIFTS)
    return input_starts, output_starts, (len(inputs) + len(outputs)) * room


def run_in_shared_memory(engine, feeds, earlier_outputs, random):
    """Gives the outputs, and whether any byte outside them changed. `earlier_outputs` tell their shapes."""
    library = array_library(engine, random)

    def plain(arrays):
        is_plain = {name: isinstance(x, np.ndarray) and x.dtype != object for name, x in arrays.items()}
        return {name: x for name, x in arrays.items() if is_plain[name] and (library is np or x.dtype.kind in NUMBERS)}

    def views(block, arrays, starts):
        return {
            name: block[starts[name] : starts[name] + x.nbytes].view(x.dtype).reshape(x.shape)
            for name, x in arrays.items()
        }

    inputs, outputs = plain(feeds), plain(earlier_outputs)
    input_starts, output_starts, size = lay_out(inputs, outputs, random)
    before = np.full(size, 0xA5, np.uint8)
    for name, view in views(before, inputs, input_starts).items():
        view[...] = inputs[name]
    block = library.array(before)
    results = engine.run(feeds | views(block, inputs, input_starts), outputs=views(block, outputs, output_starts))
    after = block if library is np else block.get()
    given = views(after, outputs, output_starts)
    for name, view in views(before, outputs, output_starts).items():
        view[...] = given[name]
    others = {name: x for name, x in results.items() if name not in given and isinstance(x, np.ndarray)}
    return others | given, not np.array_equal(before, after)
