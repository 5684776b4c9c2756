"""Writing outputs whole or not at all, and only where they are ours to write."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from equisurv.core.errors import InputError, listing

STATE_FOLDER = ".equisurv"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def json_columns(frame: Any) -> Any:
    """A data frame's columns as lists, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def all_or_nothing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield an empty folder whose files replace all of `names` once the block has finished.

    A name that was not written is removed. The last name goes first and comes back last, so even a
    process that is killed never leaves old files beside new ones, or that file without the rest.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder) as temporary:
        new, old = Path(temporary, "new"), Path(temporary, "old")
        new.mkdir()
        old.mkdir()
        yield new
        moves = [(folder / name, old / name) for name in reversed(names)]
        moves += [(new / name, folder / name) for name in names]
        done = []
        try:
            for source, target in moves:
                if os.path.lexists(source):
                    source.replace(target)
                    done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                target.replace(source)
            raise


@contextmanager
def publishing(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """`all_or_nothing` for a command's results, of which `names` are all that it can write."""
    check_no_other_results(folder, names)
    foreign = [name for name in names if _is_foreign(folder, name)]
    with all_or_nothing(folder, [name for name in names if name not in foreign]) as staging:
        yield staging
        written = [name for name in names if (staging / name).exists()]
        claim(folder, written, names)
    for name in set(names) - set(written):
        _mark(folder, name).unlink(missing_ok=True)


def check_no_other_results(folder: Path, names: Collection[str]) -> None:
    """Refuse a folder with results other than `names`: it would be left half replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    marked = [mark.name for mark in (folder / STATE_FOLDER / "owned").glob("*")]
    others = [name for name in {*marked, "model.json"} - set(names) if (folder / name).exists()]
    if others:
        fault = f"{folder} holds the results of another command: {listing(sorted(others))}."
        raise InputError(f"{fault} Name another folder.")


def check_not_foreign(folder: Path, names: Iterable[str]) -> None:
    if foreign := [name for name in names if _is_foreign(folder, name)]:
        raise InputError(
            f"{folder} already holds {listing(foreign)}, which equisurv did not write. "
            "Move that away, or name another folder."
        )


def claim(folder: Path, names: Sequence[str], possible: Collection[str] = ()) -> None:
    """Record that these entries of `folder` are ours, unless somebody else's are in the way.

    `possible` are further entries that the same command may have written before.
    """
    check_no_other_results(folder, {*names, *possible})
    check_not_foreign(folder, names)
    for name in names:
        _mark(folder, name).parent.mkdir(parents=True, exist_ok=True)
        _mark(folder, name).touch()


def _is_foreign(folder: Path, name: str) -> bool:
    return os.path.lexists(folder / name) and not _mark(folder, name).exists()


def _mark(folder: Path, name: str) -> Path:
    return folder / STATE_FOLDER / "owned" / name
