"""Atomic file writes that preserve ownership and permissions."""

import errno
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from taxograft.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
FileSignature: TypeAlias = tuple[int, int, int] | None

_DEFAULT_MODE = 0o666
_PROCESS_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def write_atomically(path: Path, mode: int = _DEFAULT_MODE) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is complete and synced to disk.

    An existing file keeps its owner, group, permissions and extended attributes. A new file gets
    `mode`, less the umask.
    """
    path = Path(os.path.realpath(path))  # Replace a symlink's target, not the symlink.
    with _reserve_temporary_path(path) as temporary_path:
        with _open_replacement(path, temporary_path, mode) as file:
            yield file
        temporary_path.replace(path)


def replace_files(contents: Mapping[Path, bytes], sources: Iterable[PathLike] = ()) -> None:
    """Write every file of `contents` or none of them. Any failure raises `InputError`.

    All content is on disk before the first rename, and a failed or interrupted rename undoes the
    earlier ones. `sources` are as for `open_output`.
    """
    sources = list(sources)
    with ExitStack() as cleanup:

        def stage_file(path: Path, target: Path, content: bytes) -> Path:
            temporary_path = cleanup.enter_context(_reserve_temporary_path(target))
            mode = _DEFAULT_MODE & ~compute_privacy_mask(path, sources)
            with _open_replacement(target, temporary_path, mode) as file:
                file.write(content)
            return temporary_path

        replacements = []
        for path, content in contents.items():
            with _translate_write_errors(path):
                check_writable(path)
                _remove_stale_temporaries(target := Path(os.path.realpath(path)))
                needs_backup = len(contents) > 1 and target.exists()
                backup = stage_file(path, target, target.read_bytes()) if needs_backup else None
                replacements.append((target, stage_file(path, target, content), backup))
        with ExitStack() as rollback:
            for target, temporary_path, backup in replacements:
                if backup:
                    rollback.callback(backup.replace, target)
                elif not target.exists():
                    rollback.callback(target.unlink, missing_ok=True)
                with _translate_write_errors(target):
                    temporary_path.replace(target)
            rollback.pop_all()


@contextmanager
def open_output(path: PathLike, sources: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Open a user's output for an atomic write. Any failure raises `InputError`.

    A new file is no more readable than the `sources` that its content derives from. A pipe or a
    device cannot be replaced, so it is written directly.
    """
    with _translate_write_errors(path):
        check_writable(path)
        if (descriptor := _open_stream(path)) is not None:
            with os.fdopen(descriptor, "wb") as stream:
                yield stream
        else:
            mode = _DEFAULT_MODE & ~compute_privacy_mask(path, sources)
            _remove_stale_temporaries(Path(os.path.realpath(path)))
            with write_atomically(Path(path), mode) as file:
                yield file


def check_writable(path: PathLike) -> None:
    """Reject a read-only file, which a rename would replace in spite of its permissions."""
    with _translate_write_errors(path):
        existing_stat = _stat_if_exists(path)
    # The mode is checked too, because os.access always returns True for root.
    if existing_stat and not (existing_stat.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(path, "this file is read-only. Make it writable, or write another file.")


def compute_privacy_mask(output_path: PathLike, sources: Iterable[PathLike]) -> int:
    """Return the permission bits that would let new readers see the content of `sources`."""
    if os.name == "nt":
        return 0
    directory_stat = next(filter(os.path.isdir, Path(os.path.realpath(output_path)).parents)).stat()
    output_group = directory_stat.st_gid if directory_stat.st_mode & stat.S_ISGID else os.getegid()
    mask = 0
    directories = filter(os.path.isdir, sources := list(sources))
    members = (member for directory in directories for member in Path(directory).glob("[!.]*"))
    for source in filter(os.path.isfile, (*sources, *members)):
        source_stat = Path(source).stat()
        if not source_stat.st_mode & stat.S_IROTH:
            is_group_readable = source_stat.st_mode & stat.S_IRGRP
            is_shared_with_group = is_group_readable and source_stat.st_gid == output_group
            mask |= stat.S_IRWXO if is_shared_with_group else stat.S_IRWXO | stat.S_IRWXG
    return mask


def has_content(path: PathLike) -> bool:
    """Return whether `path` is a regular file that is not empty."""
    return os.path.isfile(path) and Path(path).stat().st_size > 0  # noqa: PTH113


def read_signature(path: PathLike) -> FileSignature:
    """Return a value that changes with the file, or None if it is not a regular file."""
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    file_stat = Path(path).stat()
    # The ctime changes even if a tool restores the mtime.
    return file_stat.st_mtime_ns, file_stat.st_ctime_ns, file_stat.st_size


@contextmanager
def _translate_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(path, f"cannot be written ({error.strerror}).") from error


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused path beside `path`, and delete any file that remains there."""
    temporary_path = path.with_name(f"{_get_temporary_prefix(path)}{secrets.token_hex(4)}.tmp")
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _open_replacement(path: Path, temporary_path: Path, mode: int) -> Iterator[BinaryIO]:
    """Yield a file with the metadata of `path`, which is synced to `temporary_path` at the end."""
    existing_stat = _stat_if_exists(path)
    with _open_temporary(temporary_path, 0o600 if existing_stat else mode) as (file, open_path):
        if existing_stat:
            _copy_owner(existing_stat, file)
            shutil.copystat(path, open_path)
            os.utime(open_path)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _get_temporary_prefix(path: Path) -> str:
    """Return a checksum of the file name, which itself may already have the maximum length."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"


def _remove_stale_temporaries(path: Path) -> None:
    """Delete the temporary files of killed writes to `path`. A concurrent write fails cleanly."""
    with suppress(OSError):
        for temporary_path in path.parent.glob(f"{_get_temporary_prefix(path)}{'?' * 8}.tmp"):
            temporary_path.unlink()


def _stat_if_exists(path: PathLike) -> os.stat_result | None:
    try:
        return Path(path).stat()
    except FileNotFoundError:
        return None


def _open_stream(path: PathLike) -> int | None:
    """Return a descriptor if `path` is standard output, a pipe or a device."""
    if (existing_stat := _stat_if_exists(path)) is None:
        return None
    # /dev/stdout may lead to a regular file that the shell has opened for appending.
    if os.fspath(path) in ("/dev/stdout", "/dev/fd/1"):
        return os.dup(1)
    if stat.S_ISREG(existing_stat.st_mode):
        return None
    try:
        descriptor = os.open(path, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0))
    except OSError as error:
        if error.errno == errno.ENXIO:
            raise OSError(error.errno, "no process is reading this pipe") from error
        raise
    if stat.S_ISFIFO(existing_stat.st_mode):
        os.set_blocking(descriptor, True)
    return descriptor


@contextmanager
def _open_temporary(path: Path, mode: int) -> Iterator[tuple[BinaryIO, Path]]:
    """Yield a file that is at `path` after the block, and a path to it for use inside the block.

    With Linux's O_TMPFILE it has no name until then, so SIGKILL leaves nothing behind.
    """
    descriptor = None
    if hasattr(os, "O_TMPFILE") and _PROCESS_DESCRIPTORS.is_dir():
        with suppress(OSError):  # Not every file system supports the flag.
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    if descriptor is None:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file, path
        return
    with os.fdopen(descriptor, "wb") as file:
        yield file, (open_path := _PROCESS_DESCRIPTORS / str(descriptor))
        # Passing a dir_fd, which an absolute path ignores, selects linkat(AT_SYMLINK_FOLLOW).
        os.link(open_path, path, src_dir_fd=descriptor)


def _copy_owner(existing_stat: os.stat_result, file: BinaryIO) -> None:
    created_stat = os.fstat(file.fileno())
    if (created_stat.st_uid, created_stat.st_gid) != (existing_stat.st_uid, existing_stat.st_gid):
        try:
            os.fchown(file.fileno(), existing_stat.st_uid, existing_stat.st_gid)
        except PermissionError as error:
            message = "replacing it would change its owner or group; write another file"
            raise PermissionError(error.errno, message) from error
