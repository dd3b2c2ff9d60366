"""Image data in MNIST's IDX format."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

from ubal._support import Array, PathLike, arguments
from ubal.core import Task, one_hot


def data_folder(folder: PathLike | None = None) -> Path:
    """The repository's data/: `folder` if given, else $UBAL_DATA, ./data or ../data."""
    named = folder or os.environ.get("UBAL_DATA")
    candidates = [Path(named).expanduser()] if named else [Path("data"), Path("../data")]
    for candidate in candidates:
        if (candidate / "mnist").is_dir():
            return candidate
    raise FileNotFoundError(
        f"found no mnist folder in {' or '.join(map(str, candidates))}. Point to the repository's "
        'data folder: call data_folder("path/to/ubal/data"), or set UBAL_DATA to that path'
    )


def load_mnist(folder: PathLike, split: str | None = None) -> tuple[Task, Task]:
    """The training and test sets in `folder`: pixels in 0..1, labels one-hot in sorted order.

    The four IDX files may be gzipped or unpacked. Fashion-MNIST and KMNIST load as well. For
    EMNIST, name the `split`, such as "letters", if the folder holds several. Its images are stored
    transposed, and are returned upright.
    """
    folder = Path(folder).expanduser()
    split = _emnist_split(folder, split)
    parts = (f"emnist-{split}-train", f"emnist-{split}-test") if split else ("train", "t10k")
    labels = {part: _read(folder, part, "labels", 1) for part in parts}
    classes = np.unique(np.concatenate(list(labels.values())))

    def task(part: str) -> Task:
        images = _read(folder, part, "images", 3)
        if len(images) != len(labels[part]) or not images.size:
            raise ValueError(
                f"in {folder}, {part}-images holds {len(images)} images but {part}-labels "
                f"holds {len(labels[part])} labels"
            )
        pixels = (images.swapaxes(1, 2) if split else images).reshape(len(images), -1)
        return Task._holding(pixels / np.float32(255), one_hot(labels[part], classes))

    return task(parts[0]), task(parts[1])


def _emnist_split(folder: Path, split: str | None) -> str | None:
    found = sorted({path.name.split("-")[1] for path in folder.glob("emnist-*-ubyte*")})
    if split is None and (not found or any(folder.glob("train-*-ubyte*"))):
        return None
    if not found:
        raise FileNotFoundError(f"split is for EMNIST, and {folder} holds no emnist-* IDX files")
    only = found[0] if len(found) == 1 else None
    return arguments.choice(f"for {folder}, split", only if split is None else split, found)


def _read(folder: Path, part: str, kind: str, ndim: int) -> Array:
    # Unpacking tools write "images.idx3" for "images-idx3", or put the file in a folder of its own.
    name = f"{part}-{kind}[-.]idx{ndim}-ubyte"
    found = [p for form in (name, f"{name}.gz", f"{name}/{name}") for p in folder.glob(form)]
    path = next((path for path in found if path.is_file()), None)
    if path is None:
        raise FileNotFoundError(
            f"{folder / f'{part}-{kind}-idx{ndim}-ubyte'} is missing, with or without .gz. "
            "Pass the folder that holds the four MNIST files, such as data/mnist in the repository"
        )
    content = path.read_bytes()
    try:
        if content.startswith(b"\x1f\x8b"):  # browsers unpack downloads without renaming them
            content = gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None
    header = 4 + 4 * ndim
    if len(content) < header or content[:4] != bytes([0, 0, 8, ndim]):
        raise ValueError(f"{path} is truncated, or is not an IDX file of {kind}")
    shape = np.frombuffer(content, ">u4", ndim, offset=4).tolist()
    if len(content) - header != math.prod(shape):
        raise ValueError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} bytes "
            f"and {len(content) - header:,} follow"
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
