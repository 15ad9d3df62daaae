"""Reading files within size limits, and decoding them to text."""

from os import PathLike
from pathlib import Path

from combband.io.compression import decompress_data

type FilePath = str | PathLike[str]

MAX_BYTES = {"a table": 2**30, "a graph": 2**27, "an experiment": 2**24}
_TABLE_FORMATS = "CSV or other delimited text, .xlsx, Parquet and .npy"
_COMPRESSION_FORMATS = "optionally compressed with gzip, bzip2, xz, Zstandard or ZIP"
SUPPORTED_FORMATS = {
    "a table": f"The supported formats for a table are {_TABLE_FORMATS}, {_COMPRESSION_FORMATS}.",
    "a graph": "The supported formats for a graph are GraphML, GML, DIMACS, Matrix Market, TNTP, "
    f"node-link JSON, and edge lists in {_TABLE_FORMATS}, {_COMPRESSION_FORMATS}.",
    "an experiment": "The supported format for an experiment is TOML.",
}
# Tried in this order unless there is a byte-order mark. Statistical detection is unreliable:
# a table has too little text.
_ENCODINGS = ["utf-8", "cp1252"]


def check_file_size(path: FilePath, kind: str, size: int | None = None) -> None:
    """Raise ValueError if `size`, by default the file's size, exceeds MAX_BYTES[kind]."""
    if (size or Path(path).stat().st_size) > MAX_BYTES[kind]:
        raise ValueError(f"{path} exceeds the limit of {MAX_BYTES[kind] >> 20:,} MB for {kind}.")


def read_file(path: FilePath, kind: str) -> bytes:
    """Return the decompressed bytes of `path`; raise ValueError if they exceed MAX_BYTES[kind]."""
    check_file_size(path, kind)
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES[kind] + 1)
    check_file_size(path, kind, len(data))  # a pipe has no size until it is read
    data, size = decompress_data(data, str(path), MAX_BYTES[kind] + 1)
    check_file_size(path, kind, size)
    return data


def decode_text(data: bytes, path: FilePath, kind: str = "an experiment") -> str:
    """Return `data` as text; raise ValueError, listing the formats of `kind`, if it is binary."""
    from bs4.dammit import UnicodeDammit  # slow to import, and every action set imports this module

    text = UnicodeDammit(data or b"\n", user_encodings=_ENCODINGS).unicode_markup
    if text is None or "\0" in text:
        raise ValueError(
            f"{path} is not text, and its format is unknown. {SUPPORTED_FORMATS[kind]}"
        )
    return text
