"""The `check` command, and its audit with the real encoder."""

import json
import re
import shutil

import pytest
import yaml

import taxograft
from tests.support.git import commit_all
from tests.support.llm_server import ScriptedModel
from tests.support.paths import REPOSITORY_ROOT
from tests.support.samples import SAMPLES

NEW_ROWS = (
    "N1,flat white,D06,,Espresso with a thin layer of steamed milk.\n"
    "N2,pale ale,D03,,A hoppy beer brewed with pale malt and top-fermenting yeast.\n"
)


@pytest.fixture
def edited_path(write_file, drinks_path):
    return write_file("drinks.csv", drinks_path.read_text("utf-8") + NEW_ROWS)


def test_errors_of_several_files_have_locations_and_load_no_model(run_command, write_file):
    write_file("a.csv", "id,label,parents\n1,a,\n2,b,9\n")
    write_file("b.ttl", "@prefix : <http://example.org/> .\n:a :b")
    write_file("c.obo", SAMPLES["d.obo"])
    result = run_command("check", "a.csv", "b.ttl", "c.obo", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 1 and "numpy" not in result.stderr
    assert "a.csv:3: error: 2 has the parent 9, which is not defined" in result.stdout
    assert "b.ttl:2: error:" in result.stdout and "c.obo: 4 concepts, 0 errors" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        ([], 0),
        (["--strict"], 1),
        (["absent.csv"], 2),
        (["--since", "--output=x"], 2),
        (["--llm", "model"], 2),
        (["-o", "t.csv"], 2),
    ],
)
def test_exit_status(run_command, write_file, arguments, expected_status):
    write_file("t.csv", "child,parent\ntea,drink\nbun,food\n")
    result = run_command("check", "t.csv", *arguments)
    assert result.returncode == expected_status and "Traceback" not in result.stderr
    assert ("Error: " in result.stderr) == (expected_status == 2)


def test_each_file_uses_its_own_config(run_command, write_file):
    for name in ("a.csv", "b.csv"):
        write_file(name, SAMPLES["parents.csv"])
    write_file("taxograft.toml", 'branch = "tea"\n["b.csv"]\nbranch = "coffee"\n')
    for flags, expected_counts in (([], [1, 2]), (["--branch", "drink"], [4, 4])):
        reports = json.loads(run_command("check", "a.csv", "b.csv", "--json", *flags).stdout)
        assert [report["concepts"] for report in reports] == expected_counts


def test_config_never_downloads_encoder(
    run_command, write_file, edited_path, drinks_path, llm_server
):
    write_file("taxograft.toml", 'encoder = "example/absent"\n')
    environment = {"HF_ENDPOINT": llm_server.url}  # A mock, in case the guard fails.
    result = run_command("check", edited_path, "--since", drinks_path, env=environment)
    assert result.returncode == 2 and "never causes a download" in result.stderr


def test_since_ref_writes_markdown_and_findings_are_advice(run_command, drinks_path, tmp_path):
    path = tmp_path / "drinks.csv"
    shutil.copy(drinks_path, path)
    commit_all(tmp_path)
    path.write_text(path.read_text("utf-8") + NEW_ROWS, "utf-8")
    result = run_command("check", "drinks.csv", "--since", "HEAD")
    assert result.returncode == 0 and "### Added (2)" in result.stdout
    assert "| flat white `N1` | drink > coffee > espresso drink > milk coffee |" in result.stdout
    assert re.search(r"\| pale ale `N2` \| misplaced .* Move to [^|]*beer `D\d+`", result.stdout)
    flags = ["--fail-on-findings", "-o", "report.md"]
    assert run_command("check", "drinks.csv", "--since", "HEAD", *flags).returncode == 3
    assert (tmp_path / "report.md").read_text("utf-8") == result.stdout


def test_only_changed_concepts_are_audited(edited_path, write_file, encoder):
    copy = "N3,ristretto,D03,,An espresso drink pulled short with half the usual water.\n"
    new_path = write_file("new.csv", edited_path.read_text("utf-8") + copy)
    [finding] = taxograft.check(new_path, edited_path, encoder=encoder).findings
    assert (finding.id, finding.kind, finding.matches[0].id) == ("N3", "duplicate", "D05")


def test_saved_model_of_earlier_version_is_used(edited_path, drinks_path, placer, tmp_path):
    placer.save(tmp_path / "model")
    report = taxograft.check(edited_path, drinks_path, model=tmp_path / "model")
    assert [finding.id for finding in report.findings] == ["N2"]


def test_llm_revises_findings(edited_path, drinks_path, llm_server, encoder):
    llm_server.respond = ScriptedModel(taxograft.load(drinks_path), {"pale ale": "beer"})
    llm = taxograft.LlmSettings(llm_server.model, url=llm_server.url)
    report = taxograft.check(edited_path, drinks_path, encoder=encoder, llm=llm)
    assert "a kind of beer" in report.to_markdown()


def test_thorough_effort_reranks_doubted_additions(edited_path, drinks_path, small_language_model):
    fast, thorough = (
        taxograft.check(edited_path, drinks_path, effort=effort).findings
        for effort in ("fast", "thorough")
    )
    assert [finding.id for finding in thorough] == ["N2"]
    assert "beer" in thorough[0].candidates[0].path and thorough != fast


def test_hook_selects_ontologies():
    [hook] = yaml.safe_load((REPOSITORY_ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    names = ["a.obo", "b/A.TTL", "a.csv", "b/imports/a.owl", "a-idranges.owl"]
    selected = [
        n for n in names if re.search(hook["files"], n) and not re.search(hook["exclude"], n)
    ]
    assert selected == names[:2]
