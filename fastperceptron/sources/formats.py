"""The one list of file formats, for reading, for writing and for the command line."""

import posixpath
import re

PARQUET, IPC, CSV, LIBSVM = "Parquet", "Arrow", "CSV", "LIBSVM"
_ENDINGS = {
    **dict.fromkeys(["parquet", "parq", "pq"], PARQUET),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], IPC),
    **dict.fromkeys(["csv", "tsv", "tab"], CSV),
}
_CODECS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "lz4": "lz4"}
_PARQUET_CODECS = "snappy", "brotli"
_SIGNATURES = {b"PAR1": PARQUET, b"ARROW1": IPC, b"\xff\xff\xff\xff": IPC}
_ENTRY = rb"\d+:[-+.\deE]+"
# Any comments and rows of zeros, and then a label with an entry, or two entries.
_LIBSVM_START = re.compile(
    rb"(\xef\xbb\xbf)?([ \t]*+[-+.\d]*+[ \t]*+(#[^\r\n]*+)?[\r\n])*+"
    rb"[ \t]*([-+.,\de]+|%s)[ \t]+(qid:\d+|%s)(\s|$)" % (_ENTRY, _ENTRY)
)
_NEVER_DATA = "crc md rst html pdf png jpg jpeg svg py ipynb sql sh r log yaml yml toml fp"


def codec_of(path: str) -> str | None:
    return _CODECS.get(path.rpartition(".")[2].lower())


def ending(path: str) -> str:
    """Return the ending in lower case, without that of a codec."""
    _, *endings = posixpath.basename(path).lower().split(".")
    if endings and (endings[-1] in _CODECS or endings[-1] in _PARQUET_CODECS):
        endings.pop()
    return endings[-1] if endings else ""


def by_name(path: str) -> str | None:
    return _ENDINGS.get(ending(path))


def by_content(first_bytes: bytes) -> str | None:
    return next((kind for mark, kind in _SIGNATURES.items() if first_bytes.startswith(mark)), None)


def is_libsvm(first_bytes: bytes) -> bool:
    """Such files have no ending of their own."""
    return _LIBSVM_START.match(first_bytes) is not None


def could_hold_data(path: str) -> bool:
    is_note = posixpath.basename(path).lower().startswith(("readme", "license", "licence"))
    return not is_note and ending(path) not in _NEVER_DATA.split()
