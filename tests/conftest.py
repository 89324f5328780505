import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

import taxograft
from taxograft.encoders import hub, list_encoder_files, load_encoder
from tests.support.llm_server import LlmServer, ScriptedModel
from tests.support.paths import REPOSITORY_ROOT
from tests.support.requirements import require_path
from tests.support.samples import EDITED_OBO

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAXOGRAFT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def shared_directory():
    """The data is not in the repository, so its absence is not a failure even in CI."""
    if not (REPOSITORY_ROOT.parent / "shared" / "benchmarks").exists():
        pytest.skip("needs the benchmark data in ../shared")
    return REPOSITORY_ROOT.parent / "shared"


@pytest.fixture(scope="session")
def wordnet_directory():
    return require_path(Path("/usr/share/wordnet"), "needs Debian's wordnet-base")


@pytest.fixture(scope="session")
def chromium_path():
    executable = shutil.which("chromium") or shutil.which("google-chrome") or "/usr/bin/chromium"
    return require_path(Path(executable), "needs Chromium or Chrome on PATH")


@pytest.fixture(scope="session")
def encoder():
    return load_encoder()


@pytest.fixture(scope="session")
def baseline_encoder():
    return load_encoder(hub.BASELINE_ENCODER)


@pytest.fixture
def encoder_directory(tmp_path_factory):
    """Builds a copy of MiniLM with other sentence-transformers files. "cuda" selects PyTorch."""

    def build_directory(
        pooling=None,
        prompts=None,
        last_module="sentence_transformers.models.Normalize",
        device="cpu",
    ):
        directory = tmp_path_factory.mktemp("encoder")
        for name, path in list_encoder_files(hub.BASELINE_ENCODER, device)[1].items():
            (shutil.copy if name.endswith(".json") else os.symlink)(path, directory / name)
        modules = [
            {"path": "", "type": "sentence_transformers.models.Transformer"},
            {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
            {"path": "2_Last", "type": last_module},
        ]
        (directory / "modules.json").write_text(json.dumps(modules))
        (directory / "config_sentence_transformers.json").write_text(json.dumps(prompts or {}))
        (directory / "1_Pooling").mkdir()
        (directory / "1_Pooling" / "config.json").write_text(json.dumps(pooling or {}))
        return directory

    return build_directory


@pytest.fixture(scope="module")
def small_language_model():
    """Substitute a much faster model with the same architecture and tokenizer."""
    with pytest.MonkeyPatch.context() as patch:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        patch.setattr(hub, "LANGUAGE_MODELS", (name, name))
        patch.setitem(hub.REVISIONS, name, "12fd25f77366fa6b3b4b768ec3050bf629380bac")
        yield


@pytest.fixture(scope="session")
def drinks_path():
    return REPOSITORY_ROOT / "examples" / "drinks.csv"


@pytest.fixture(scope="session")
def drinks_taxonomy(drinks_path):
    return taxograft.load(drinks_path)


@pytest.fixture(scope="session")
def placer(drinks_taxonomy, encoder, isolated_cache):
    return taxograft.Placer(drinks_taxonomy, encoder=encoder)


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def obo_path(write_file):
    return write_file("d-edit.obo", EDITED_OBO)


@pytest.fixture
def run_command(tmp_path):
    """Runs the real command in its own process."""

    def run_command(*arguments, env=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "taxograft", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env=os.environ | (env or {}),
            **options,
        )

    return run_command


@pytest.fixture
def llm_server(drinks_taxonomy, monkeypatch):
    """A mock endpoint. Its unique model name keeps other tests' cached responses out."""
    for name in ("TAXOGRAFT_LLM_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    server = LlmServer(ScriptedModel(drinks_taxonomy))
    server.model = f"model-{uuid.uuid4()}"
    yield server
    server.close()


@pytest.fixture
def build_llm_placer(llm_server, drinks_taxonomy, encoder):
    def build_placer(taxonomy=drinks_taxonomy, names_only=False, **settings):
        llm = taxograft.LlmSettings(llm_server.model, **{"url": llm_server.url} | settings)
        return taxograft.Placer(taxonomy, encoder=encoder, names_only=names_only, llm=llm)

    return build_placer
