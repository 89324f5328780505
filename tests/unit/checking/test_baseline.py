import pytest

import taxograft
from taxograft import TaxograftError
from tests.support.git import commit_all, replace_text, run_git
from tests.support.projects import CATEGORY_FILES, WORDNET_FILES, write_directory
from tests.support.samples import SAMPLES

TABLE = SAMPLES["parents.csv"]
# A removal needs no audit, so these tests load no model.
TEA_ROW, EXPECTED_CHANGES = "4,tea,1,,\n", [("removed", "tea")]


def list_changes(path, since="HEAD", **options):
    changes = taxograft.check(path, since, **options).changes
    return [(change.kind, change.label or change.old_label) for change in changes]


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repository" / "données [1]").mkdir(parents=True)
    return tmp_path / "repository"


@pytest.fixture
def path(repository):
    """A committed table, from which the working tree has removed one row."""
    path = repository / "données [1]" / "t.csv"
    path.write_text(TABLE)
    commit_all(repository)
    replace_text(path, TEA_ROW, "")
    return path


@pytest.fixture
def audited_ids(monkeypatch):
    ids = []
    monkeypatch.setattr(
        "taxograft.checking.change_audit.audit_changes",
        lambda old, new, selected_ids, settings: ids.extend(sorted(selected_ids)) or [],
    )
    return ids


def test_ref_is_resolved_from_any_directory_and_in_hooks(path, tmp_path, monkeypatch):
    assert list_changes(path) == EXPECTED_CHANGES
    monkeypatch.chdir(path.parent)
    monkeypatch.setenv("GIT_DIR", ".git")
    (path.parent / "main").mkdir()
    assert list_changes("t.csv", "main") == EXPECTED_CHANGES
    (tmp_path / "link.csv").symlink_to(path)
    assert list_changes(tmp_path / "link.csv") == EXPECTED_CHANGES


def test_later_commits_of_ref_are_not_changes(path, repository):
    run_git(repository, "branch", "feature")
    commit_all(repository)
    run_git(repository, "checkout", "feature")
    assert list_changes(path, "main") == []


@pytest.mark.parametrize("is_committed", [False, True])
def test_renamed_file_is_compared(path, repository, is_committed):
    run_git(repository, "tag", "v1")
    new_path = path.rename(repository / "drinks.csv")
    if is_committed:
        commit_all(repository)
    assert list_changes(new_path, "v1") == EXPECTED_CHANGES
    assert "renamed from données [1]/t.csv" in taxograft.check(new_path, "v1").note


def test_new_file_has_only_additions(repository, audited_ids):
    (repository / "t.csv").write_text(TABLE)
    run_git(repository, "init")
    assert [kind for kind, _ in list_changes(repository / "t.csv")] == ["added"] * 4
    commit_all(repository)
    (repository / "copy.csv").write_text(TABLE)
    assert taxograft.check(repository / "copy.csv", "HEAD").note == "The taxonomy is new."
    assert audited_ids == list("12341234")


def test_repairing_unreadable_file_passes(path, repository):
    path.write_text("\n")
    commit_all(repository)
    path.write_text(TABLE)
    report = taxograft.check(path, "HEAD")
    assert not report.errors and not report.changes and "not compared" in report.note


@pytest.mark.parametrize("ref", ["absent", "--output=written", "-h", "^HEAD", "HEAD..HEAD"])
def test_invalid_ref_is_rejected(path, repository, ref):
    with pytest.raises(TaxograftError, match="no such commit"):
        taxograft.check(path, ref)
    assert not list(repository.rglob("written*"))


def test_shallow_clone_error_names_remedy(path, repository, tmp_path):
    commit_all(repository)
    run_git(tmp_path, "clone", "--depth=1", repository.as_uri(), "clone")
    clone_path = tmp_path / "clone" / path.relative_to(repository)
    with pytest.raises(TaxograftError, match=r"shallow.*fetch-depth"):
        taxograft.check(clone_path, "HEAD~1")
    run_git(tmp_path / "clone", "fetch", "--deepen=1")
    assert list_changes(clone_path, "HEAD~1") == EXPECTED_CHANGES


def test_only_ref_needs_git_and_repository(path, write_file, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    old_path = write_file("old.csv", TABLE)
    with pytest.raises(TaxograftError, match="which is not a file: git rev-parse failed"):
        taxograft.check(old_path, "HEAD")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(TaxograftError, match="git is not installed"):
        taxograft.check(path, "HEAD")
    assert list_changes(path, old_path) == EXPECTED_CHANGES


def test_directory_is_compared_after_file_removal_and_rename(repository):
    directory = write_directory(repository / "categories", CATEGORY_FILES)
    commit_all(repository)
    (directory / "fo_food.yml").unlink()
    expected = [("removed", "food"), ("removed", "bread")]
    assert list_changes(directory) == expected
    assert list_changes(directory.rename(repository / "moved")) == expected


def test_removed_hypernym_is_error_in_partial_wordnet(repository):
    directory = write_directory(repository / "yaml", WORDNET_FILES)
    commit_all(repository)
    assert list_changes(directory / "noun.food.yaml") == []
    (directory / "noun.Tops.yaml").unlink()
    errors = taxograft.check(directory, "HEAD").errors
    assert [error.message.endswith("has been removed") for error in errors] == [True, True]


def test_imports_are_read_at_ref(repository, audited_ids):
    header = "import: parts/links.obo\nimport: generated.obo\n"
    (repository / "d.obo").write_text(header + SAMPLES["d.obo"])
    (repository / "parts").mkdir()
    (repository / "parts" / "links.obo").write_text("[Term]\nid: X:1\nname: milk\n")
    commit_all(repository)
    (repository / "generated.obo").write_text("[Term]\nid: D:0000004\nis_a: X:1\n")
    assert list_changes(repository / "d.obo") == []
    replace_text(
        repository / "parts" / "links.obo", "milk", "dairy\n[Term]\nid: D:0000003\nis_a: X:1"
    )
    assert list_changes(repository / "d.obo") == [("moved", "latte")]
    assert audited_ids == ["D:0000003"]


def test_branch_limits_changes(path):
    assert list_changes(path, branch="drink") == EXPECTED_CHANGES
    assert list_changes(path, branch="coffee") == []
