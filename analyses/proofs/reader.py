"""Reads a certificate's body a piece at a time, and never more than its caller can justify."""

import zlib
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from encoders.network import Network, Neurons
from specs.errors import EvidenceError

PIECE = 1 << 14
LARGEST_READ = 1 << 26


def require(condition: Any, cause: str, place: str | None = None) -> None:
    if not condition:
        raise EvidenceError(cause, place=place)


class Reader:
    def __init__(self, body: BinaryIO) -> None:
        self._body, self._packed, self._ready = body, b"", bytearray()
        self._stream: Any = None  # None between two zlib streams

    def take(self, count: int) -> bytes:
        require(count <= LARGEST_READ, f"a batch holds more than {LARGEST_READ:,} bytes of one kind")
        while len(self._ready) < count:
            require(self._unpack(), "the certificate ends before the proof does")
        taken = bytes(self._ready[:count])
        del self._ready[:count]
        return taken

    def skip(self, letter: bytes) -> bool:
        """Take the letter if it comes next."""
        while not self._ready and self._unpack():
            pass
        return self._ready.startswith(letter) and bool(self.take(1))

    def array(self, element: str, count: int) -> NDArray[Any]:
        return np.frombuffer(self.take(count * np.dtype(element).itemsize), element)

    def integers(self, what: str, least: int, end: int, longest: int) -> Neurons:
        """A list of at most `longest` numbers in `range(least, end)`."""
        count = int.from_bytes(self.take(4), "little", signed=True)
        require(0 <= count <= longest, f"a list of {what} has {count:,} entries where at most {longest:,} can be")
        values = self.array("<i4", count).astype(np.int64)
        require(not count or least <= values.min() <= values.max() < end, f"one of the {what} does not exist")
        return values

    def finish(self) -> None:
        while not self._ready and self._unpack():
            pass
        require(not self._ready, "the certificate goes on after the proof has ended")

    def _unpack(self) -> bool:
        """False at the end of the file."""
        packed = self._packed or self._body.read(PIECE)
        if not packed and self._stream is None:
            return False
        stream = self._stream or zlib.decompressobj()
        try:
            piece = stream.decompress(packed, PIECE)
        except zlib.error as error:
            raise EvidenceError(f"the certificate is damaged ({error})") from None
        require(packed or piece or stream.eof, "the certificate is cut short")
        self._ready += piece
        self._packed, self._stream = (stream.unused_data, None) if stream.eof else (stream.unconsumed_tail, stream)
        return True


def as_the_body_asks(network: Network, reader: Reader) -> Network:
    """Without a first `D`, dot products are bounded as other sums, since hints suit the rules they were found under."""
    if reader.skip(b"D"):
        return network
    layers = list(network.layers)
    for index, layer in enumerate(layers):
        if layer.rounding.is_dot_product:
            layers[index] = replace(layer, rounding=replace(layer.rounding, is_dot_product=False))
    return replace(network, layers=tuple(layers))
