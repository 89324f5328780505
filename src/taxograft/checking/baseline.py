"""Read the earlier version of a taxonomy, from a file or from a git commit."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from taxograft.checking.git import GitError, GitRepository
from taxograft.errors import InputError
from taxograft.formats.catalog import CATALOG_NAME
from taxograft.formats.detection import open_document
from taxograft.formats.document import Document, ReadOptions
from taxograft.formats.projects import list_member_paths
from taxograft.taxonomy import Taxonomy


class Baseline(NamedTuple):
    taxonomy: Taxonomy | None
    """Empty if the file is new, and None if its earlier version cannot be read."""
    note: str = ""


def read_baseline(document: Document, since: str, options: ReadOptions) -> Baseline:
    """Return the version of `document` in the file `since`, or else at the git ref `since`."""
    path = Path(document.path)
    # A directory may have the name of a branch, such as "release".
    if os.path.exists(since) and (path.is_dir() or not Path(since).is_dir()):  # noqa: PTH110
        has_catalog = Path(since).absolute().with_name(CATALOG_NAME).exists()
        return Baseline(_read_quietly(since, options, since if has_catalog else document.path))
    try:
        with TemporaryDirectory(prefix="taxograft-") as directory:
            return _read_git_baseline(document, since, options, Path(directory))
    except GitError as error:
        raise GitError(f"Cannot compare with {since!r}, which is not a file: {error}") from error


def _read_git_baseline(
    document: Document, ref: str, options: ReadOptions, directory: Path
) -> Baseline:
    path = Path(document.path).resolve()
    repository = GitRepository(path if path.is_dir() else path.parent)
    commit = repository.find_base_commit(ref)
    if not commit or not (old_path := _find_old_path(repository, commit, path)):
        return Baseline(Taxonomy([]), "The taxonomy is new.")

    def get_copy_path(original: Path) -> Path:
        """Keep the whole path, so that relative imports resolve as they do in the working tree."""
        copy_path = directory.joinpath(*Path(os.path.normpath(original)).parts[1:])
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        return copy_path

    old_files = [old_path]
    if path.is_dir():
        old_files = _list_old_members(repository, commit, old_path)
    elif list_member_paths(path):
        old_files = _list_old_members(repository, commit, old_path.parent)
    for file in old_files:
        get_copy_path(file).write_bytes(repository.read_file(commit, file))
    for import_path in document.imports.list_paths() if document.imports else ():
        file = import_path.resolve()
        # The imports may have moved together with the taxonomy.
        moved_file = (old_path.parent / os.path.relpath(file, path.parent)).resolve()
        if old_file := next(
            (f for f in (moved_file, file) if repository.has_file(commit, f)), None
        ):
            get_copy_path(old_file).write_bytes(repository.read_file(commit, old_file))
        elif file.is_file() and not repository.is_tracked(file):  # A build may generate it.
            shutil.copyfile(file, get_copy_path(moved_file))
    copy_path = str(get_copy_path(old_path))
    try:
        taxonomy = _read_quietly(copy_path, options, copy_path)
    except InputError as error:
        # The change may be the one that repairs the file, so it must not fail.
        return Baseline(None, f"The earlier version is not compared, because {error.message}")
    old_name = old_path.relative_to(repository.root).as_posix()
    return Baseline(taxonomy, f"The taxonomy was renamed from {old_name}." * (old_path != path))


def _find_old_path(repository: GitRepository, commit: str, path: Path) -> Path | None:
    """Return the path that the file or directory had at `commit`, or None if it is new."""
    if not path.is_dir():
        exists = repository.has_file(commit, path)
        return path if exists else repository.find_renamed_file(commit, path)
    if _list_old_members(repository, commit, path):
        return path
    old_files = (repository.find_renamed_file(commit, p) for p in list_member_paths(path)[:3])
    return next((file.parent for file in old_files if file), None)


def _list_old_members(repository: GitRepository, commit: str, directory: Path) -> list[Path]:
    """Return the files that may be part of a directory of records or of a WordNet database."""
    return [
        file
        for file in repository.list_files(commit, directory)
        + repository.list_files(commit, directory / "dict")
        if file.suffix.lower() in (".yml", ".yaml", ".json", ".noun", ".verb")
    ]


def _read_quietly(path: str, options: ReadOptions, project_path: str) -> Taxonomy:
    with _suppress_reader_notices():
        return open_document(path, replace(options, project_path=project_path)).taxonomy


@contextmanager
def _suppress_reader_notices() -> Iterator[None]:
    """They would repeat those of the current version, with a temporary path."""
    logger = logging.getLogger("taxograft.formats")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
