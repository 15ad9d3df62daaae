"""Decompression of gzip, bzip2, xz, Zstandard and single-file ZIP archives."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from compression import zstd
from io import BytesIO
from pathlib import PurePath
from typing import Any
from zipfile import BadZipFile, ZipFile

_COMPRESSED_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_OPENERS: dict[bytes, Callable[[BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
ZIP_SIGNATURE = b"PK\3\4"


def get_format_suffix(path: str) -> str:
    """Return the lower-case suffix of `path` before any compression suffix, such as .gz."""
    return PurePath(_COMPRESSED_SUFFIX.sub("", path.lower())).suffix


def decompress_data(data: bytes, source: str, max_size: int) -> tuple[bytes, int]:
    """Return at most `max_size` decompressed bytes, and a lower bound on the decompressed size.

    Uncompressed data and Office documents, which are ZIP archives, are returned unchanged.
    """
    try:
        if data.startswith(ZIP_SIGNATURE):
            return _extract_zip_member(data, source, max_size)
        for signature, open_stream in _OPENERS.items():
            if re.match(signature, data):
                with open_stream(BytesIO(data)) as stream:
                    data = stream.read(max_size)
                break
    except (
        OSError,
        EOFError,
        RuntimeError,  # an encrypted member, or an unsupported compression method
        BadZipFile,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
    ) as error:
        raise ValueError(f"{source} is not text, and cannot be decompressed: {error}") from None
    return data, len(data)


def _extract_zip_member(data: bytes, source: str, max_size: int) -> tuple[bytes, int]:
    with ZipFile(BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size >= max_size or {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
            return data, size
        names = [
            name
            for name in archive.namelist()
            if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
        ]
        if len(names) != 1:
            raise ValueError(
                f"{source} must contain one file, got {len(names)}: {names[:5]}. Extract the file "
                "to read."
            )
        with archive.open(names[0]) as stream:
            return stream.read(max_size), size
