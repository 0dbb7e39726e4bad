"""Save, load and pickle the model of every container.

Each is described as nested dicts. In a file, the blocks of series are groups of their own, and the
description names them. In a pickle, it holds them.
"""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from .containers.composite import Composite
from .containers.cube import Cube
from .containers.dataset import Cubes
from .containers.frame import Frame
from .containers.source import Source
from .containers.tree import Tree
from .containers.variables import without_dims
from .smoothers.base import Smoother
from .smoothers.settings import check_integer
from .storage import cubes, frames
from .storage.fits import needs_rows
from .storage.netcdf import SavedFile, Writer, close_files, encoded, writing
from .storage.panels import Description, pickled_contents, saved_contents


def save(smoother: Smoother, source: Source, path: str | os.PathLike[str]) -> None:
    encoded({"smoother": smoother, "roles": [each.roles for each in _leaves(source)]})  # Refuses any code.
    has_rows = needs_rows(smoother)
    with writing(path) as writer:
        described = _described(source, lambda member: _write(member, writer, has_rows), has_rows)
        writer.add(encoded({"smoother": smoother, **described}), "model")


def load(path: str | os.PathLike[str], chunks: Any) -> tuple[Smoother, Source]:
    file = SavedFile.checked(path)
    try:
        described = file.read("model")
        source = _source_of(described, lambda member: _read(file, member, described["smoother"], chunks))
    finally:
        close_files()
    if isinstance(chunks, Mapping):  # A frame has refused them already.
        dims = list(
            {dim: None for cube in _leaves(source) for dim in (*cube.labels.dims, *cube.series_indexes)}
        )
        for name in chunks.keys() - set(dims):
            raise ValueError(f"chunks names {name!r}, but the model has the dimensions {dims}.")
    return described["smoother"], source


def pickled(source: Any) -> Any:
    """Return what stands for a source in a pickle: its graphs if it is lazy, and else its description."""
    if not source.is_lazy:
        return _described(source, _pickled, has_rows=True)
    lazy = [getattr(each, "blocks", each).fitted for each in _leaves(source) if each.is_lazy]
    if "distributed" in sys.modules and sys.modules["distributed"].futures_of(lazy):
        raise TypeError(
            "This model cannot be pickled, because its fits or data are persisted on a cluster, and "
            "would be lost with it. Use model.save(path), or pickle model.compute()."
        )
    return source


def unpickled(state: Any) -> Source:
    return _source_of(state, _unpickled) if isinstance(state, dict) else state


def _leaves(source: Any) -> list[Any]:
    """Return the frame, or each cube."""
    return list(source.cubes()) if isinstance(source, Composite) else [source]


def _described(source: Any, describe: Callable[[Any], Description], has_rows: bool) -> Description:
    if not isinstance(source, Composite):
        return {"container": "cube" if isinstance(source, Cube) else "frame", **describe(source)}

    def passed(others: Any) -> Any:
        return others if has_rows else without_dims(others, source.dims)

    described = {
        "members": {name: _described(each, describe, has_rows) for name, each in source.members.items()},
        "order": source.order,
        "dims": source.dims,
    }
    if isinstance(source, Cubes):
        return {"container": "dataset", **described, "others": passed(source.others)}
    assert isinstance(source, Tree)
    others = {path: passed(each) for path, each in source.others.items()}
    return {"container": "tree", **described, "others": others, "name": source.name}


def _source_of(described: Description, make: Callable[[Description], Any]) -> Any:
    if described["container"] in ("cube", "frame"):
        return make(described)
    members = {name: _source_of(each, make) for name, each in described["members"].items()}
    common = members, described["others"], described["order"], described["dims"]
    return Cubes(*common) if described["container"] == "dataset" else Tree(*common, described["name"])


def _write(source: Any, writer: Writer, has_rows: bool) -> Description:
    if isinstance(source, Cube):
        return _write_cube(source, writer, has_rows)
    if isinstance(source, Frame):
        blocks = [
            (writer.add(encoded(each)), len(each["groups"]["keys"]) if each["groups"] else 1)
            for each in frames.saved_blocks(source)
        ]
    else:
        from .lazy.fitted_shards import write_shards

        files = write_shards(source, writer.folder)
        filled = [(path, count) for path, count in files if count] or files[:1]
        blocks = [(writer.add_file(path), count) for path, count in filled]
    return {"blocks": [name for name, _ in blocks], "n_groups": [count for _, count in blocks]}


def _write_cube(cube: Cube, writer: Writer, has_rows: bool) -> Description:
    with_x = not cubes.shares_x(cube)
    if cube.is_lazy:
        from .lazy.fitted_blocks import chunks_of, write_blocks

        chunks = chunks_of(cube.blocks)
        names = [writer.add_file(path) for path in write_blocks(cube.blocks, writer.folder, with_x)]
    else:
        chunks, sizes, names = cubes.file_chunks(cube), cubes.sizes_of(cube.blocks), []
        for plan in cubes.regroupings(tuple((size,) for size in sizes), [*map(np.arange, sizes)], chunks):
            layers = cubes.layers_at(plan.shares[0].taken, sizes)
            contents = saved_contents(cube.blocks.panel, layers, None, slice(None), with_x)
            names.append(writer.add(encoded(contents)))
    return cubes.describe_cube(cube, has_rows, chunks) | {"blocks": names}


def _read(file: SavedFile, described: Description, smoother: Smoother, chunks: Any) -> Any:
    if described["container"] == "cube":
        return _read_cube(file, described, chunks)
    if chunks is not None:
        from .lazy.fitted_shards import read_shards

        check_integer("For the model of a frame, chunks (the groups in each partition)", chunks, 1)
        return read_shards(file, described, smoother, chunks)
    blocks = [file.read(name) for name in described["blocks"]]
    positions = [each["positions"] for each in blocks] if "positions" in blocks[0] else None
    return frames.join_frames([*map(frames.frame_of, blocks)], positions)


def _read_cube(file: SavedFile, described: Description, chunks: Any) -> Cube:
    (cube, maker), stored = cubes.cube_of(described), described["chunks"]
    if chunks is not None:
        from .lazy.fitted_blocks import read_blocks

        wanted = [
            chunks.get(dim) if isinstance(chunks, Mapping) else chunks for dim in cube.before + cube.after
        ]
        return replace(cube, blocks=read_blocks(file, described, maker, wanted))
    blocks = [
        maker.block(file.read(name), sizes)
        for name, sizes in zip(described["blocks"], product(*stored), strict=True)
    ]
    return replace(cube, blocks=cubes.joined_block(maker, stored, blocks))


def _pickled(source: Frame | Cube) -> Description:
    if isinstance(source, Frame):
        return frames.pickled_block(source)
    panel, chunks = source.blocks.panel, tuple((size,) for size in cubes.sizes_of(source.blocks))
    contents = pickled_contents(panel, with_x=panel.has_rows and not cubes.shares_x(source))
    return cubes.describe_cube(source, panel.has_rows, chunks) | {"contents": contents}


def _unpickled(described: Description) -> Frame | Cube:
    if described["container"] == "frame":
        return frames.frame_of(described)
    cube, maker = cubes.cube_of(described)
    return replace(cube, blocks=maker.block(described["contents"], tuple(map(sum, described["chunks"]))))
