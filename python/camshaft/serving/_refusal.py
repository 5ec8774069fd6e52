from http import HTTPStatus
from typing import Any

from camshaft import Error


class Refusal(Error):
    """An error that HTTP has a status of its own for."""

    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return Error, self.args  # Callers in other processes get the public type.
