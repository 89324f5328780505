"""A real git repository in a temporary directory."""

import os
import subprocess


def run_git(directory, *arguments):
    """Run git without the user's configuration, or the variables of an enclosing hook."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(
        ["git", "-C", directory, *identity, *arguments],
        check=True,
        capture_output=True,
        env=environment | {"GIT_CONFIG_GLOBAL": os.devnull},
    )


def commit_all(directory):
    if not (directory / ".git").exists():
        run_git(directory, "init", "--initial-branch=main")
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--message=update")


def replace_text(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
