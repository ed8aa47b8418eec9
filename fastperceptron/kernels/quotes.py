"""Finding where the rows of CSV text end, when a quoted cell may hold line breaks."""

from numpy import ndarray

from ..simd.jit import inlined, kernel

_QUOTE, _NEWLINE, _RETURN, _SPACE = b'"\n\r '


@inlined
def _ends_line(byte: int) -> bool:
    return (byte == _NEWLINE) | (byte == _RETURN)


@kernel
def last_row_end(text: ndarray, separator: int) -> tuple[int, int, bool]:
    """Return where the last whole row ends, where an open quote begins or −1, and if it is stray.

    A stray quote runs over a line break, and its cell goes on after the quote that would close it.
    """
    end, i, n = 0, 0, len(text)
    while i < n:
        if _ends_line(text[i]):
            end = i + 1
        elif text[i] == _QUOTE and (i == end or text[i - 1] == separator):
            opened, spans_lines = i, False
            i += 1
            while i < n and (text[i] != _QUOTE or (i + 1 < n and text[i + 1] == _QUOTE)):
                spans_lines |= _ends_line(text[i])
                i += 2 if text[i] == _QUOTE else 1
            if i >= n:
                return end, opened, False
            after = i + 1
            while spans_lines and after < n and text[after] == _SPACE:
                after += 1
            if (
                spans_lines
                and after < n
                and text[after] != separator
                and not _ends_line(text[after])
            ):
                return end, opened, True
        i += 1
    return end, -1, False
