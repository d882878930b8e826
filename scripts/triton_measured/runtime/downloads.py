"""Getting a pinned package from the cache, or else from its registry, and checking its hash."""

import contextlib
import hashlib
import io
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from triton_measured.records.errors import ProjectError
from triton_measured.runtime.archives import pack, unpack
from triton_measured.runtime.pins import Pin

CACHE_VARIABLE = "TRITON_MEASURED_CACHE"
SILENCE_S = 10  # how long a server may say nothing

_BLOCK = 2**18
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Unavailable(ProjectError):
    """A package is not in the cache, and could not be fetched."""


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get(CACHE_VARIABLE) or Path(caches, "triton-measured")).expanduser()


def fetch(pin: Pin) -> bytes:
    """The package's archive. A cached one that is damaged is fetched again."""
    file = cache_folder() / f"{pin.name.rpartition('/')[2]}-{pin.version}-{pin.sha256[:12]}"
    with contextlib.suppress(*_DAMAGE):
        if _digest(pin, archive := file.read_bytes()) == pin.sha256:
            return archive
    try:
        archive = _some_members(pin.url, pin.wanted) if pin.wanted else _get(pin.url)[0]
    except (*_DAMAGE, HTTPException) as error:
        raise Unavailable(f"cannot fetch {pin.url}: {error}") from error
    if (found := _digest(pin, archive)) != pin.sha256:
        raise Unavailable(f"{pin.url} has the hash {found}, and not the pinned {pin.sha256}")
    _keep(file, archive)
    return archive


def digest_of_members(members: Mapping[str, bytes]) -> str:
    """The hash of what `sha256sum` prints for the members, in the order of their names."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _digest(pin: Pin, archive: bytes) -> str:
    if not pin.wanted:
        return hashlib.sha256(archive).hexdigest()
    return digest_of_members(unpack(archive)) if archive.startswith(b"PK") else ""


def _keep(file: Path, archive: bytes) -> None:
    """The file appears whole or not at all. A cache that cannot be written only costs time."""
    partial = file.with_name(f"{file.name}.{uuid.uuid4().hex}.partial")
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(archive)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


def _get(url: str, byte_range: str = "") -> tuple[bytes, int]:
    """What the server sent, and the length of the whole file."""
    headers = {"Range": f"bytes={byte_range}"} if byte_range else {}
    with urlopen(Request(url, headers=headers), timeout=SILENCE_S) as response:
        body = response.read()
        return body, int(response.headers.get("Content-Range", f"/{len(body)}").rpartition("/")[2])


def _some_members(url: str, wanted: Callable[[str], bool]) -> bytes:
    start, length = _get(url, f"0-{_BLOCK - 1}")
    is_whole = len(start) == length  # a mirror may ignore ranges
    with zipfile.ZipFile(io.BytesIO(start) if is_whole else _Remote(url, start, length)) as wheel:
        return pack({name: wheel.read(name) for name in wheel.namelist() if wanted(name)})


class _Remote(io.RawIOBase):
    """A file on a server, of which only the blocks that are read are fetched."""

    def __init__(self, url: str, first_block: bytes, length: int) -> None:
        self.url, self.length, self.position = url, length, 0
        self.blocks = {0: first_block}

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.length)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        start = self.position
        end = self.position = self.length if size < 0 else min(start + size, self.length)
        firsts = range(start - start % _BLOCK, end, _BLOCK)
        for first in firsts:
            if first not in self.blocks:
                last = min(first + _BLOCK, self.length) - 1
                self.blocks[first] = _get(self.url, f"{first}-{last}")[0]
        return b"".join(self.blocks[first] for first in firsts)[start % _BLOCK :][: end - start]
