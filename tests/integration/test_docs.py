"""The links of the documentation, and the manual's `sh` and `python` blocks.

`console` blocks are not run, because they need the user's files.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.paths import REPOSITORY_ROOT
from tests.support.servers import Server

README_PATH = REPOSITORY_ROOT / "README.md"
MANUAL_PATHS = [README_PATH, *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
PROJECT_PAGE_PATHS = [REPOSITORY_ROOT / "CONTRIBUTING.md", REPOSITORY_ROOT / "CHANGELOG.md"]
# These would run the test suite recursively.
SKIPPED_COMMANDS = ("python3 run.py test",)


def read_code_blocks(page_path, language):
    return re.findall(rf"```{language}\n(.*?)```", page_path.read_text("utf-8"), re.S)


def find_pages_with_blocks(language):
    return [path for path in MANUAL_PATHS if read_code_blocks(path, language)]


def parametrize_pages(page_paths):
    return pytest.mark.parametrize("page_path", page_paths, ids=lambda path: path.name)


def iter_shell_commands(page_path):
    """Yield each command. One continues on the next line while a single quote is open."""
    command = ""
    for line in "".join(read_code_blocks(page_path, "sh")).splitlines(keepends=True):
        command += line
        if command.count("'") % 2 == 0:
            yield command.strip()
            command = ""


def extract_first_placement(output):
    """Return the words for the first term and its top parent, without CPU-dependent parts."""
    return re.sub(r">?\d+%", "", output).partition("beside")[0].split()


def read_anchors(page_path):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page_path.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A temporary current directory with a copy of `examples`."""
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@parametrize_pages(find_pages_with_blocks("sh"))
def test_shell_blocks_succeed(page_path, working_directory):
    if not all(map(shutil.which, ["sh", "curl", "jq"])) and not os.environ.get("CI"):
        pytest.skip("needs sh, curl and jq")
    shell_function = f'taxograft() {{ {shlex.quote(sys.executable)} -m taxograft "$@"; }}\n'
    curl_arguments = ""
    with ExitStack() as stack:
        for command in iter_shell_commands(page_path):
            if command in SKIPPED_COMMANDS:
                continue
            command = command.replace("python3 run.py", "taxograft")
            if re.match("taxograft (serve|review)", command):
                # `Server` overrides the documented port with a free one.
                server = stack.enter_context(Server(*shlex.split(command, comments=True)[1:]))
                assert server.http.get("/health" if "serve" in command else "/").is_success
                curl_arguments = f"--fail --noproxy '*' http://127.0.0.1:{server.port}"
            else:
                command = command.replace("http://127.0.0.1:8000", curl_arguments)
                subprocess.run(["sh", "-ec", shell_function + command], check=True)


@parametrize_pages(find_pages_with_blocks("python"))
def test_python_blocks_succeed(page_path, working_directory):
    script = "\n".join(read_code_blocks(page_path, "python"))
    subprocess.run([sys.executable, "-c", script], check=True)


def test_readme_shows_output_of_first_command(run_command, working_directory):
    _, _, *arguments = shlex.split(next(iter_shell_commands(README_PATH)))
    (documented_output,) = read_code_blocks(README_PATH, "text")
    actual_output = run_command(*arguments).stdout
    assert extract_first_placement(actual_output) == extract_first_placement(documented_output)


@parametrize_pages([*MANUAL_PATHS, *PROJECT_PAGE_PATHS])
def test_relative_links_resolve(page_path):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text("utf-8"))
    broken_links = []
    for relative_path, anchor in links:
        target_path = page_path.parent / relative_path if relative_path else page_path
        if not target_path.exists() or (anchor and anchor not in read_anchors(target_path)):
            broken_links.append(f"{relative_path}#{anchor}")
    assert broken_links == []
