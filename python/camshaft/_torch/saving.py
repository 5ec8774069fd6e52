"""What a compiled module is pickled as: its engines, which run without the model's source."""

from dataclasses import dataclass
from typing import Any

import torch

from camshaft._engine import Engine
from camshaft._records import Error
from camshaft._torch.calls import Call, Signature
from camshaft._torch.variants import Variants


@dataclass
class SavedMethod:
    name: str
    signature: Signature
    variants: dict[Any, Variants]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        call = Call(self.signature, arguments, keywords)
        try:
            variant = self.variants[call.structure].find(call.inputs) if call.is_plain else None
        except KeyError:
            variant = None
        if variant is None:
            given = [f"{x.dtype}{list(x.shape)} on {x.device}" if torch.is_tensor(x) else repr(x) for x in call.inputs]
            described = ", ".join(f"{name}={value}" for name, value in zip(call.input_names(), given, strict=True))
            raise Error(
                f"{self.name} was saved without an engine for {described}\n"
                "  remedy: make such a call before you save it. Two calls make the sizes in which they differ dynamic"
            )
        return variant(call.inputs)


class SavedModule(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, methods: dict[str, SavedMethod]) -> None:
        super().__init__()
        self._methods = methods
        for name, method in methods.items():
            setattr(self, name, method)
        self.eval()

    @property
    def engines(self) -> list[Engine]:
        return [
            engine
            for method in self._methods.values()
            for each in method.variants.values()
            for engine in each.engines()
        ]
