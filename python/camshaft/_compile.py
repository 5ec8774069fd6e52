"""The way in from PyTorch. It imports torch only when it is called."""

from typing import Any, TypeVar, cast

Module = TypeVar("Module")


def compile(
    module: Module,
    example_inputs: Any = None,
    *,
    fallback: bool = True,
    check: bool | float = True,
    cache: bool = True,
    **build_options: Any,
) -> Module:
    """Gives a torch.nn.Module that is called as `module` is, shares its weights, and runs engines on their device.

    It compiles at the first call, makes a size dynamic when it sees it change, and compiles again when weights change.
    torch.save() writes it in a form that needs no source. Its `engines` lists those that it has made.

    Args:
        module: A module in eval mode, or a method of one.
        example_inputs: A tensor, a tuple of arguments or a dict of keyword arguments, to compile for at once.
        fallback: Whether what cannot be compiled runs in PyTorch, with a FallbackWarning. Otherwise it is an Error.
        check: Whether each new engine is compared with PyTorch on its first inputs, or the relative error to allow.
        cache: Whether engines are kept on disk, by their graph, weights and options.
        build_options: Those of build(), such as precision. `sample_inputs` is a list of example inputs.
    """
    from camshaft._torch.modules import compile_module
    from camshaft._torch.options import Options

    return cast(Module, compile_module(module, example_inputs, Options.of(fallback, check, cache, **build_options)))
