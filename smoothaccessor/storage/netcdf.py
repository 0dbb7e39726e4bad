"""The file: netCDF-4 with a group for each part of a model, followed by a checksum of all its bytes.

The checksum is tested before HDF5 reads anything, since damage to its own structures can crash it. HDF5 is
not safe in threads either, so every call to it holds the lock that xarray's own readers hold.
"""

import json
import os
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Self

import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK as LOCK

from .encoding import Encoder, decode

FORMAT, VERSION = "smoothaccessor model", 1
_TRAILER = struct.Struct(f"<{len(FORMAT)}sQI")
"""The format's name, and the length and CRC-32 of what comes before. No later version may change this."""
_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEAD_BYTES = 1 << 12
_MIN_PACKED_BYTES = 1 << 13

_opened: dict["SavedFile", Any] = {}
"""The file that was read last. It stays open, since opening one takes time in proportion to its blocks."""


def encoded(described: Any) -> xr.Dataset:
    encoder = Encoder()
    text = json.dumps(encoder.encode(described), allow_nan=False, separators=(",", ":"))
    return xr.Dataset(encoder.variables, attrs={"description": text})


class Writer:
    """Adds groups to a new file. Its `folder` also takes the blocks that dask's tasks write."""

    def __init__(self, path: Path) -> None:
        import netCDF4

        self.folder, self._count = path.parent, 0
        with LOCK:
            self._root = netCDF4.Dataset(path, "w")
            self._root.setncatts({"format": FORMAT, "version": VERSION})

    def add(self, dataset: xr.Dataset, name: str | None = None) -> str:
        """Write a group, by default the next block, and return its name."""
        if name is None:
            name, self._count = f"block_{self._count}", self._count + 1
        for key, variable in dataset.variables.items():
            # Most floats are noise to deflate, and slow. Those of a local scale repeat, or have few digits.
            packs = variable.nbytes > _MIN_PACKED_BYTES and str(key).startswith("local_scale")
            variable.encoding = {"_FillValue": None, "zlib": packs}
        with LOCK:
            dataset.dump_to_store(
                xr.backends.NetCDF4DataStore(self._root.createGroup(name), mode="w", lock=False)
            )
        return name

    def add_file(self, path: str) -> str:
        """Move in the block of a file that `write_block` made."""
        with LOCK, _netcdf(path) as root:
            group = root["block"]
            variables = {
                name: xr.Variable(each.dimensions, each[...], vars(each))
                for name, each in group.variables.items()
            }
            dataset = xr.Dataset(variables, attrs=vars(group))
        os.remove(path)
        return self.add(dataset)

    def close(self) -> None:
        with LOCK:
            self._root.close()


def write_block(described: Any, folder: Path) -> str:
    """Write one block where a `Writer` can take it from. A task that is run twice makes two files."""
    if not folder.is_dir():
        raise OSError(
            f"This worker cannot see the folder {folder.parent}. Save the model where all workers can write, "
            "or compute() it first."
        )
    writer = Writer(path := folder / f"{os.urandom(16).hex()}.nc")
    try:
        writer.add(encoded(described), "block")
    finally:
        writer.close()
    return str(path)


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Writer]:
    """Write a file beside the path, and move it there only once it is whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"The model cannot be saved in {target.parent}, which is no folder. Make it first."
        )
    with TemporaryDirectory(".tmp", ".smoothaccessor-", target.parent, ignore_cleanup_errors=True) as folder:
        writer = Writer(new := Path(folder, "model.nc"))
        try:
            yield writer
        finally:
            writer.close()
        with new.open("r+b") as file:
            size = new.stat().st_size
            file.write(_TRAILER.pack(FORMAT.encode(), size, _checksum(file, size)))
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, new)
        close_files()
        os.replace(new, target)


@dataclass(frozen=True)
class SavedFile:
    path: str
    trailer: bytes
    """As it was when the file was checked."""

    @classmethod
    def checked(cls, path: str | os.PathLike[str]) -> Self:
        """Refuse a file that is not a model, is damaged, or is newer than this release."""
        source = Path(path).expanduser().resolve()
        if source.is_dir():
            raise ValueError(f"{source} is not a saved model, but a folder.")
        with source.open("rb") as file:
            head, trailer = file.read(_HEAD_BYTES), _trailer_of(file)
            name, size, checksum = _TRAILER.unpack(trailer.rjust(_TRAILER.size))
            if FORMAT.encode() != name and not (head.startswith(_HDF5) and FORMAT.encode() in head):
                may_be_cut = len(head) < _HEAD_BYTES and _HDF5.startswith(head[: len(_HDF5)])
                raise ValueError(
                    f"{source} is not a model that Model.save wrote"
                    + (", or is damaged: cut short." if may_be_cut else ".")
                )
            is_whole = FORMAT.encode() == name and size + _TRAILER.size == source.stat().st_size
            if not is_whole or _checksum(file, size) != checksum:
                fault = "does not match its checksum" if is_whole else "was cut short, or changed at its end"
                raise ValueError(
                    f"The model in {source} is damaged: the file {fault}. Copy or save it again."
                )
        saved = cls(str(source), trailer)
        if (version := saved._with_root(lambda root: int(root.version))) > VERSION:
            close_files()
            raise ValueError(
                f"The model in {source} is of a newer format, version {version}; this release reads up "
                f"to version {VERSION}. Upgrade smoothaccessor."
            )
        return saved

    def read(self, name: str) -> Any:
        """Return what a group describes."""

        def contents(root: Any) -> tuple[str, dict[str, Any]]:
            return root[name].description, {key: each[...] for key, each in root[name].variables.items()}

        text, variables = self._with_root(contents)
        try:
            return decode(json.loads(text), variables)
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"The model in {self.path} has a method, setting or kind of label that this release does not "
                f"know ({error}), so a newer one wrote it. Upgrade smoothaccessor."
            ) from error

    def _with_root(self, read: Callable[[Any], Any]) -> Any:
        with LOCK:
            if self not in _opened:
                _close_files()
                with open(self.path, "rb") as file:
                    if _trailer_of(file) != self.trailer:
                        raise ValueError(
                            f"The model in {self.path} has changed since it was loaded. Load it again."
                        )
                _opened[self] = _netcdf(self.path)
            return read(_opened[self])


def close_files() -> None:
    with LOCK:
        _close_files()


def _close_files() -> None:
    while _opened:
        _opened.popitem()[1].close()


def _netcdf(path: str) -> Any:
    import netCDF4

    root = netCDF4.Dataset(path)
    root.set_auto_maskandscale(False)
    return root


def _trailer_of(file: BinaryIO) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - _TRAILER.size, 0))
    return file.read()


def _checksum(file: BinaryIO, size: int) -> int:
    checksum = file.seek(0)
    for start in range(0, size, 1 << 20):
        checksum = zlib.crc32(file.read(min(1 << 20, size - start)), checksum)
    return checksum
