"""Just enough of protobuf's wire format. Written apart from the product's, so that they share no mistake."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any


def field(number: int, *values: bytes | str | int) -> bytes:
    """One field, repeated for each value. A message is its fields, joined."""
    encoded = []
    for value in values:
        if isinstance(value, int):
            encoded.append(_varint(number << 3) + _varint(value))
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded.append(_varint(number << 3 | 2) + _varint(len(data)) + data)
    return b"".join(encoded)


def pair(first: str, second: str) -> bytes:
    """A map's entry, or any other message of two strings."""
    return field(1, first) + field(2, second)


def parse(message: bytes) -> dict[int, list[Any]]:
    fields: dict[int, list[Any]] = defaultdict(list)
    stream = iter(message)
    while tag := _read_varint(stream):
        number = _read_varint(stream)
        fields[tag >> 3].append(bytes(next(stream) for _ in range(number)) if tag & 7 == 2 else number)
    return fields


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(stream: Iterator[int]) -> int:
    byte = next(stream, 0)
    return byte if byte < 128 else byte & 127 | _read_varint(stream) << 7
