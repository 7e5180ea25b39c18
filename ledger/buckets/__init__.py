"""Object storage, through fsspec. A format reads a bucket as it reads a disk, because it is given a mirror of it."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from ledger.buckets.mirror import Mirror, cannot_hold
from ledger.buckets.objects import Bucket
from ledger.errors import InputError, LedgerError

# As a path, a URL has lost one of its two slashes.
_URL = re.compile(r"([a-z][a-z0-9]+):/+(.+)", re.DOTALL)
_mirrors: list[Mirror] = []


def url_of(path: Path) -> str | None:
    """None for a path on a disk."""
    found = _URL.fullmatch(path.as_posix())
    return f"{found[1]}://{found[2]}" if found else None


@contextmanager
def mirrored(
    paths: Sequence[Path],
    new_folder: Callable[[], AbstractContextManager[Path]],
    *,
    following: bool = False,
    whole: bool = False,
) -> Iterator[list[Path]]:
    """The paths, with a mirror in place of each URL. Warnings and errors name the URL all the same.

    `whole` is for readers that do not use `open_bytes`.
    """
    with ExitStack() as stack:
        local = []
        for path in paths:
            if url := url_of(path):
                folder = stack.enter_context(new_folder())
                path = stack.enter_context(_in_use(Mirror(Bucket(url), folder))).fill(following=following, whole=whole)
            local.append(path)
        yield local


def open_bytes(path: Path) -> BinaryIO:
    """A file, or the object that it stands for. It has no name, so only its content says what it is."""
    mirror = _mirror_of(path)
    if mirror and (stream := mirror.open(path)):
        return stream
    return open(os.open(path, os.O_RDONLY), "rb")  # noqa: PTH123


def on_disk(path: Path) -> Path:
    """The same path, with its content, for a library that opens the file itself."""
    if mirror := _mirror_of(path):
        mirror.borrow(path)
    return path


def catch_up(path: Path, *, everything: bool = False) -> None:
    """For whoever follows a folder: if it is a mirror, show in it what has changed in the bucket."""
    if mirror := _mirror_of(path):
        mirror.catch_up(everything=everything)


def held_at(path: Path) -> bytes | None:
    """A small file or object that is about to be replaced, if there is one."""
    if not (url := url_of(path)):
        return path.read_bytes() if path.exists() else None
    bucket = Bucket(url)
    return bucket.read(bucket.key) if bucket.is_file(bucket.key) else None


@contextmanager
def uploaded(url: str, folder: Path) -> Iterator[Path]:
    """A file to write in a scratch folder, which becomes the object if all goes well."""
    bucket = Bucket(url)
    if "/" not in bucket.key:
        raise InputError(f"{url} is a bucket. Name a file in it.")
    try:
        yield (file := folder / f"object{Path(url).suffix}")
    except OSError as error:
        raise cannot_hold(folder, url, error) from None
    bucket.write(file)


def with_urls(text: str) -> str:
    for mirror in list(_mirrors):
        text = text.replace(f"{mirror.root}/", f"{mirror.bucket.protocol}://")
    return text


def _mirror_of(path: Path) -> Mirror | None:
    return next((mirror for mirror in list(_mirrors) if path.is_relative_to(mirror.root)), None)


@contextmanager
def _in_use(mirror: Mirror) -> Iterator[Mirror]:
    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = with_urls(record.getMessage()), None
        return True

    _mirrors.append(mirror)
    logging.getLogger("ledger").addFilter(reword)
    try:
        yield mirror
    except LedgerError as error:
        error.args = (with_urls(str(error)),)
        raise
    finally:
        logging.getLogger("ledger").removeFilter(reword)
        _mirrors.remove(mirror)
