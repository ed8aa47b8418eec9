"""Cutting LIBSVM's lines, `label index:value index:value … # comment`, into their parts."""

from typing import NamedTuple

from numpy import ndarray

from ..simd.jit import inlined, kernel
from .hashing import Texts

_SPACE, _COLON, _HASH, _ZERO, _LF, _CR = b" :#0\n\r"
_Q, _I, _D = b"qid"
_MOST_INDEX = 2**31 - 1


class Lines(NamedTuple):
    places: ndarray  # each row's first byte
    labels: Texts  # empty where a row has none
    starts: ndarray  # of each row's entries
    indices: ndarray
    values: Texts


@inlined
def _copy(text: ndarray, begin: int, end: int, out: Texts, number: int) -> None:
    at = out.offsets[number]
    for k in range(end - begin):
        out.utf8[at + k] = text[begin + k]
    out.offsets[number + 1] = at + end - begin


@inlined
def _index(text: ndarray, begin: int, end: int) -> int:
    """Return −1 unless these bytes are a whole number that fits 32 bits."""
    index = 0 if begin < end else -1
    for k in range(begin, end):
        index = 10 * index + text[k] - _ZERO
        if not _ZERO <= text[k] <= _ZERO + 9 or index > _MOST_INDEX:
            return -1
    return index


@kernel
def split_lines(text: ndarray, out: Lines) -> tuple[int, int]:
    """Return the number of rows, and the byte at which a part is malformed, or −1."""
    at = rows = entries = 0
    is_new_line = True
    out.starts[0] = out.labels.offsets[0] = out.values.offsets[0] = 0
    while at < len(text):
        if text[at] == _HASH:
            while at < len(text) and text[at] != _LF and text[at] != _CR:
                at += 1
            continue
        if text[at] <= _SPACE:
            is_new_line |= text[at] == _LF or text[at] == _CR
            at += 1
            continue
        begin, colon = at, -1
        while at < len(text) and text[at] > _SPACE and text[at] != _HASH:
            colon, at = at if text[at] == _COLON else colon, at + 1
        if is_new_line:
            _copy(text, begin, at if colon < 0 else begin, out.labels, rows)
            out.places[rows], rows = begin, rows + 1
        is_query = colon == begin + 3 and (text[begin], text[begin + 1], text[begin + 2]) == (
            _Q,
            _I,
            _D,
        )
        if not (is_query or (is_new_line and colon < 0)):
            out.indices[entries] = _index(text, begin, colon)
            if out.indices[entries] < 0:
                return rows, begin
            _copy(text, colon + 1, at, out.values, entries)
            entries += 1
        out.starts[rows], is_new_line = entries, False
    return rows, -1
