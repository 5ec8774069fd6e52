"""Receives a request's body, within limits of size and time."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterable, Mapping
from http import HTTPStatus

from camshaft.serving._refusal import Refusal

# A trickle below this rate counts as a stall.
_MIN_BYTES_PER_SECOND = 1024


class Upload:
    def __init__(self, limit_bytes: int, timeout_seconds: float) -> None:
        self._limit_bytes = limit_bytes
        self._timeout_seconds = timeout_seconds
        self._deadline = time.monotonic() + timeout_seconds

    async def read(self, headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> bytes:
        """The body, expanded if it was compressed."""
        self._check_size(int(headers.get("content-length", 0)))
        body = await self._receive_in_time(chunks)
        encoding = headers.get("content-encoding", "identity")
        if encoding == "identity":
            return bytes(body)
        try:
            expander = zlib.decompressobj(zlib.MAX_WBITS | 32)  # 32 admits gzip too.
            expanded = expander.decompress(body, self._limit_bytes + 1)
        except zlib.error:
            raise ValueError(f"the body is marked {encoding}, and is neither valid gzip nor deflate") from None
        self._check_size(len(expanded))
        if not expander.eof or expander.unused_data:  # Part of a raw tensor would pass for a smaller one.
            raise ValueError(f"the body is not one whole {encoding} stream")
        return expanded

    async def _receive_in_time(self, chunks: AsyncIterable[bytes]) -> bytearray:
        receiving = asyncio.create_task(self._receive(chunks))
        try:
            while not receiving.done():
                seconds_left = self._deadline - time.monotonic()
                if seconds_left <= 0:
                    raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body stalled for {self._timeout_seconds:g} s")
                await asyncio.wait([receiving], timeout=seconds_left)
            return receiving.result()
        finally:
            receiving.cancel()

    async def _receive(self, chunks: AsyncIterable[bytes]) -> bytearray:
        body = bytearray()
        async for chunk in chunks:
            body += chunk
            self._check_size(len(body))
            earned = self._deadline + len(chunk) / _MIN_BYTES_PER_SECOND
            self._deadline = min(earned, time.monotonic() + self._timeout_seconds)
        return body

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._limit_bytes:
            cause = f"the request exceeds the limit of {self._limit_bytes} bytes"
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
