"""A directory is one taxonomy, whose files are edited all together or not at all."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft import Decision, DecisionError, InputError, apply, load
from taxograft.utils.files import open_output
from tests.support.projects import (
    CATEGORY_FILES,
    WORDNET_FILES,
    build_category,
    build_entry,
    read_directory,
    write_directory,
)
from tests.support.samples import get_label_edges


@pytest.fixture
def wordnet_path(tmp_path):
    return write_directory(tmp_path / "yaml", WORDNET_FILES)


@pytest.fixture
def categories_path(tmp_path):
    return write_directory(tmp_path / "categories", CATEGORY_FILES)


def save_decisions(path, *decisions):
    """Apply `decisions` in place, and return the changed files as PyYAML reads them."""
    directory = path if path.is_dir() else path.parent
    old_files = read_directory(directory)
    (revision := apply(path, decisions)).save(path)
    assert apply(path, decisions).diff == ""
    changed = {n: data for n, data in read_directory(directory).items() if data != old_files.get(n)}
    assert sorted(changed) == [Path(file).name for file in revision.files]
    assert revision.diff.count("\n+++ ") == len(changed)
    return {name: yaml.safe_load(data) for name, data in changed.items()}


def test_wordnet_directory_has_nouns_and_verbs(wordnet_path):
    taxonomy = load(wordnet_path)
    assert get_label_edges(taxonomy) == {("bread", "food"), ("bun", "food"), ("Bap", "bread")}
    assert len(taxonomy) == 5 and not taxonomy.problems


def test_new_synset_gets_sense_for_each_member(wordnet_path):
    decision = Decision("bun", "bread", id="new:1", synonyms=("bake", "bap", "7 grain"))
    files = save_decisions(wordnet_path, decision)
    id, entries = "00000041-n", files["entries-b.yaml"]
    assert files["noun.food.yaml"][id] == {
        "definition": [],
        "hypernym": ["00000020-n"],
        "members": ["bun", "bake", "bap", "7 grain"],
        "partOfSpeech": "n",
    }
    assert entries["bun"]["n-1"]["sense"][1] == {"id": "bun%1:13:03::", "synset": id}
    assert entries["bake"]["n"] == build_entry("bake%1:13:00::", id)["n"]
    assert entries["bap"] == build_entry("bap%1:13:01::", id)
    assert files["entries-0.yaml"] == {"7 grain": build_entry("7_grain%1:13:00::", id)}


@pytest.mark.parametrize(
    ("parents", "expected_file", "expected_key"),
    [
        ("food", "noun.food.yaml", "fry%1:13:00::"),
        ((), "noun.Tops.yaml", "fry%1:03:00::"),
        ("bake", "verb.creation.yaml", "fry%2:36:00::"),
    ],
)
def test_synset_file_follows_from_parent(wordnet_path, parents, expected_file, expected_key):
    files = save_decisions(wordnet_path, Decision("fry", parents, definition="hot"))
    [(part_of_speech, entry)] = files["entries-f.yaml"]["fry"].items()
    [sense] = entry["sense"]
    assert sense["id"] == expected_key and sense["synset"][-1] == part_of_speech
    assert files[expected_file][sense["synset"]]["partOfSpeech"] == part_of_speech


def test_single_synset_file_is_edited_with_its_entries(wordnet_path, tmp_path):
    path = wordnet_path / "noun.food.yaml"
    assert len(load(path)) == 3 and len(load(path).get_reading(1)) == 3
    decisions = [Decision("feast", "00000010-n"), Decision("batch", "bread", "synonym")]
    with pytest.raises(InputError, match="several files"):
        apply(path, decisions).save(tmp_path / "copy.yaml")
    assert len(save_decisions(path, *decisions)) == 3
    assert {("feast", "food")} <= get_label_edges(load(wordnet_path))


def test_synset_joins_siblings_under_hypernym_that_is_not_on_disk(wordnet_path):
    (wordnet_path / "noun.Tops.yaml").unlink()
    files = save_decisions(wordnet_path, Decision("fig", "00000010-n", definition="a fruit"))
    assert files["noun.food.yaml"]["00000041-n"]["hypernym"] == ["00000010-n"]


def test_moved_synsets_keep_their_relation(wordnet_path):
    moves = Decision("Bap", "bun", "move"), Decision("bread", (), "move")
    synsets = save_decisions(wordnet_path, *moves)["noun.food.yaml"]
    assert synsets["00000040-n"]["instance_hypernym"] == ["00000030-n"]
    assert "hypernym" not in synsets["00000020-n"]
    with pytest.raises(DecisionError, match="another part of speech"):
        _ = apply(wordnet_path, [Decision("bun", "bake", "move")]).diff


@settings(max_examples=15)
@given(st.lists(st.text("abF7é':#- ", min_size=1, max_size=5).map(str.split), max_size=4))
def test_wordnet_files_stay_as_pyyaml_writes_them(tmp_path_factory, word_lists):
    path = write_directory(tmp_path_factory.mktemp("wordnet") / "yaml", WORDNET_FILES)
    labels = {" ".join(words).lower(): " ".join(words) for words in word_lists if words}.values()
    decisions = [Decision(label, "bun", definition=f"{label} word " * 20) for label in labels]
    for content in apply(path, decisions).files.values():
        assert yaml.safe_dump(yaml.safe_load(content), allow_unicode=True) == content.decode()


def test_each_category_is_written_to_file_of_its_parent(categories_path):
    path = categories_path / "fo_food.yml"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    files = save_decisions(categories_path, Decision("sencha", "tea"), Decision("rice", "food"))
    assert files["dr_drinks.yml"][2:] == [
        build_category("dr-2", "tea", "dr-2-1"),
        build_category("dr-2-1", "sencha"),
    ]
    assert files["fo_food.yml"][0]["children"] == ["fo-1", "fo-2"]
    assert files["fo_food.yml"][2] == build_category("fo-2", "rice")
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")


def test_move_between_files_edits_both_parents(categories_path):
    assert len(save_decisions(categories_path, Decision("tea", "food", "move"))) == 2
    assert load(categories_path)["dr-2"].parents == ("fo",)


def test_json_lists_are_one_taxonomy(tmp_path):
    for name, records in CATEGORY_FILES.items():
        (tmp_path / name).with_suffix(".json").write_text(json.dumps(records, indent=2))
    assert list(save_decisions(tmp_path, Decision("rice", "food"))) == ["fo_food.json"]


def test_new_root_is_rejected_where_each_root_has_own_file(categories_path):
    with pytest.raises(DecisionError, match="its own file"):
        _ = apply(categories_path, [Decision("toy")]).diff


def test_errors_and_problems_name_file_and_line(categories_path):
    path = categories_path / "fo_food.yml"
    path.write_text(path.read_text().replace("- fo-1", "- fo-9"))
    [problem] = load(categories_path).problems
    assert problem.line == 2 and problem.path == str(path)
    path.write_text("- id: fo\n  name: a: b\n")
    with pytest.raises(InputError, match=r"fo_food\.yml, line 2"):
        load(categories_path)
    path.write_text("")
    with pytest.raises(InputError, match=r"fo_food\.yml.*empty"):
        load(categories_path)
    path.write_text("version: 2\n")
    with pytest.raises(InputError, match=r"fo_food\.yml.*not a list of records"):
        load(categories_path)


@pytest.mark.parametrize("name", ["noun.Tops.yaml", "entries-z.yaml"])
def test_save_rejects_changed_or_new_file(wordnet_path, name):
    revision = apply(wordnet_path, [Decision("fig", "food")])
    (wordnet_path / name).write_text("# changed\n")
    with pytest.raises(InputError, match=f"{name}.*has changed"):
        revision.save(wordnet_path)


def test_read_only_file_prevents_every_write(wordnet_path):
    old_files = read_directory(wordnet_path)
    (wordnet_path / "noun.food.yaml").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        apply(wordnet_path, [Decision("fig", "food")]).save(wordnet_path)
    assert read_directory(wordnet_path) == old_files


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), KeyboardInterrupt()])
def test_failed_rename_restores_earlier_files(wordnet_path, monkeypatch, error):
    old_files, errors, replace_path = read_directory(wordnet_path), [error], Path.replace

    def fail_last_rename(path, target):
        if target.name == "noun.food.yaml" and errors:
            raise errors.pop()
        return replace_path(path, target)

    monkeypatch.setattr(Path, "replace", fail_last_rename)
    with pytest.raises((InputError, KeyboardInterrupt)):
        apply(wordnet_path, [Decision("fig", "food", synonyms=("gourd",))]).save(wordnet_path)
    assert read_directory(wordnet_path) == old_files


def test_output_is_no_more_readable_than_files_of_directory(categories_path, tmp_path):
    (categories_path / "fo_food.yml").chmod(0o600)
    with open_output(tmp_path / "placements.csv", [categories_path]):
        pass
    assert (tmp_path / "placements.csv").stat().st_mode & 0o077 == 0
