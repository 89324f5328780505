"""Read earlier versions of files from a git repository, without changing the repository."""

import os
import subprocess
from pathlib import Path

from taxograft.errors import TaxograftError

# A hook exports these, and they are wrong for a command that runs in another directory.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_MIN_RENAME_SIMILARITY = 0.5
_MAX_RENAME_CANDIDATES = 20


class GitError(TaxograftError):
    """git is missing, or has failed."""


class GitRepository:
    """The repository that contains `directory`. The paths of its methods are real and absolute."""

    def __init__(self, directory: Path) -> None:
        self.root = directory
        self.root = Path(os.fsdecode(self._run_git("rev-parse", "--show-toplevel")).rstrip("\n"))

    def find_base_commit(self, ref: str) -> str | None:
        """Return the last commit that `ref` and HEAD share, or None for HEAD without commits.

        Comparing with `ref` itself would report what was added to it later as removed.
        """
        commit = self._query_git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if commit and commit.isalnum():
            return self._query_git("merge-base", commit, "HEAD") or commit
        if ref == "HEAD":
            return None
        if self._query_git("rev-parse", "--is-shallow-repository") == "true":
            raise GitError(
                "this clone is shallow, and has no such commit. Fetch it with git fetch "
                "--unshallow, or set fetch-depth: 0 for actions/checkout."
            )
        raise GitError(f"{self.root} has no such commit. Check the name, or fetch it.")

    def list_files(self, commit: str, directory: Path) -> list[Path]:
        """Return the files directly in `directory` at `commit`."""
        output = self._run_git("ls-tree", "-z", commit, "--", f"{self._get_name(directory)}/")
        entries = (os.fsdecode(entry).partition("\t") for entry in output.split(b"\0"))
        return [self.root / name for fields, _, name in entries if fields.startswith("100")]

    def has_file(self, commit: str, path: Path) -> bool:
        return path.is_relative_to(self.root) and path in self.list_files(commit, path.parent)

    def is_tracked(self, path: Path) -> bool:
        is_inside = path.is_relative_to(self.root)
        return is_inside and bool(self._run_git("ls-files", "--", self._get_name(path)))

    def read_file(self, commit: str, path: Path) -> bytes:
        """Return the content as a checkout would write it, which for Git LFS is not the blob."""
        return self._run_git("cat-file", "--filters", f"{commit}:{self._get_name(path)}")

    def find_renamed_file(self, commit: str, path: Path) -> Path | None:
        """Return the file deleted since `commit` that has the most lines in common with `path`.

        Unlike git's rename detection, this works before `path` is added to the index.
        """
        options = ("--name-only", "-z", "--no-renames", "--diff-filter=D")
        names = self._run_git("diff", *options, commit, "--").split(b"\0")[:-1]
        deleted_paths = [self.root / os.fsdecode(name) for name in names]
        deleted_paths.sort(key=lambda p: (p.name != path.name, p.suffix != path.suffix))
        lines = set(path.read_bytes().splitlines())

        def compute_similarity(deleted_path: Path) -> float:
            if not self.has_file(commit, deleted_path):  # A submodule or a symbolic link.
                return 0
            old_lines = set(self.read_file(commit, deleted_path).splitlines())
            return len(lines & old_lines) / max(len(lines), len(old_lines), 1)

        scores = {p: compute_similarity(p) for p in deleted_paths[:_MAX_RENAME_CANDIDATES]}
        similar_paths = (p for p in scores if scores[p] >= _MIN_RENAME_SIMILARITY)
        return max(similar_paths, key=scores.__getitem__, default=None)

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _query_git(self, *arguments: str) -> str:
        """Return the output as text, or "" if the command fails."""
        try:
            return self._run_git(*arguments).decode(errors="replace").strip()
        except GitError:
            return ""

    def _run_git(self, *arguments: str) -> bytes:
        environment = {k: v for k, v in os.environ.items() if k not in _HOOK_VARIABLES}
        command = ["git", "-C", str(self.root), "--literal-pathspecs", *arguments]
        try:
            result = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, env=environment
            )
        except FileNotFoundError as error:
            raise GitError("git is not installed. Install it, or pass an earlier file.") from error
        if result.returncode:
            message = " ".join(result.stderr.decode(errors="replace").split())
            raise GitError(f"git {arguments[0]} failed in {self.root}: {message}")
        return result.stdout
