"""Run Taxograft from this clone, setting up .venv first where needed.

python3 run.py place ...    any taxograft command
python3 run.py lint         the linters
python3 run.py test ...     the linters, then pytest, which gets the further arguments
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_checked(*command, **options):
    """Run a command, and exit with its status if it fails."""
    if status := subprocess.call(command, **options):
        sys.exit(status)


def run_module(*arguments, **options):
    run_checked(PYTHON, "-m", *arguments, **options)


def install_package(extras):
    """Install into .venv, once for each version of pyproject.toml and constraints.txt."""
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(inputs + f"{ROOT}{extras}".encode()).hexdigest()
    marker_path = VENV / f"installed-{digest[:16]}"
    if not marker_path.exists():
        print("Setting up .venv. This happens once.", file=sys.stderr)
        if not any(VENV.glob("installed-*")):
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        arguments = "install", "-qq", "--constraint", "constraints.txt", "--editable", f".{extras}"
        run_module("pip", *arguments, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        marker_path.touch()


def run_linters():
    install_package("[dev]")
    for check in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]):
        run_module(*check, cwd=ROOT)
    run_checked(PYTHON.with_name("lint-imports"), cwd=ROOT)
    if npm := shutil.which("npm"):
        # package.json pins exact versions, so it needs no lock file.
        npm_options = "--loglevel=error", "--no-audit", "--no-fund", "--no-package-lock"
        run_checked(npm, "install", *npm_options, cwd=ROOT)
        run_checked(npm, "run", "--silent", "lint", cwd=ROOT)
    elif os.environ.get("CI"):
        sys.exit("The JavaScript linter and axe-core need npm. Install Node.js.")
    else:
        print("npm is not installed, so Biome and axe-core do not run.", file=sys.stderr)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Taxograft needs Python 3.11 or later.")
    if arguments == ["lint"]:
        run_linters()
        return
    if arguments[:1] == ["test"]:
        run_linters()
        run_module("pytest", *arguments[1:], cwd=ROOT)
        return
    install_package("")
    if os.name != "nt":
        # Replace this process, so that killing it also stops a server.
        os.execv(PYTHON, [PYTHON, "-m", "taxograft", *arguments])
    run_module("taxograft", *arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
