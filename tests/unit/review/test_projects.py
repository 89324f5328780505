"""A review saves to a taxonomy of several files, and notices a change to any of them."""

import io
import zipfile

import pytest

from taxograft import InputError, TaxograftError, load
from taxograft.review.entries import StaleStateError
from tests.support.projects import CATEGORY_FILES, WORDNET_FILES, read_directory, write_directory
from tests.support.review_driver import ReviewDriver, append_text, replace_text

EDIT_FILE = "format-version: 1.2\nimport: part.obo\n\n[Term]\nid: D:01\nname: drink\n"


@pytest.fixture
def start_review(write_file):
    drivers = []

    def start_review(path, output_path=None):
        drivers.append(ReviewDriver(path, write_file("terms.txt", "roll\nloaf\n"), output_path))
        return drivers[-1].start_session()

    yield start_review
    for driver in drivers:
        driver.close()


@pytest.mark.parametrize(
    ("files", "name", "expected_names"),
    [
        (WORDNET_FILES, "", ["entries-r.yaml", "noun.food.yaml"]),
        (WORDNET_FILES, "noun.food.yaml", ["entries-r.yaml", "noun.food.yaml"]),
        (CATEGORY_FILES, "", ["fo_food.yml"]),
    ],
)
def test_save_writes_every_changed_file(tmp_path, start_review, files, name, expected_names):
    directory = write_directory(tmp_path / "taxonomy", files)
    review = start_review(directory / name)
    review.decide_term("roll", "add", "bread")
    archive = zipfile.ZipFile(io.BytesIO(review.build_download("file")[1]))
    review.save_changes()
    assert archive.namelist() == expected_names
    assert all(archive.read(name) == read_directory(directory)[name] for name in expected_names)
    review.start_session().decide_term("loaf", "add", "roll")
    review.save_changes()
    taxonomy = load(directory)
    assert taxonomy.get_label_path(*taxonomy.named("loaf"))[-3:] == ("bread", "roll", "loaf")
    assert review.get_state("roll") == review.get_state("loaf") != "conflict"


def test_preview_warns_about_synsets_without_definition(tmp_path, start_review):
    review = start_review(write_directory(tmp_path / "taxonomy", WORDNET_FILES))
    review.decide_term("roll", "add", "bread")
    review.decide_term("loaf", "add", "roll")
    [warning] = review.get_preview()["warnings"]
    assert warning.endswith("definition, which is missing for “roll”, “loaf”.")


def test_change_to_any_file_of_directory_is_noticed(tmp_path, start_review):
    directory = write_directory(tmp_path / "taxonomy", WORDNET_FILES)
    review = start_review(directory)
    review.decide_term("roll", "add", "bread")
    preview_key = review.get_preview()["key"]
    append_text(directory / "entries-f.yaml", "# edited\n")
    with pytest.raises(StaleStateError):
        review.save_changes(preview_key)
    replace_text(directory / "noun.food.yaml", "- bread", "- pastry")
    assert review.get_state("roll") == "conflict"


def test_output_of_directory_must_be_export(tmp_path, start_review):
    directory = write_directory(tmp_path / "taxonomy", CATEGORY_FILES)
    with pytest.raises(InputError, match="several files"):
        start_review(directory, tmp_path / "copy.yml")
    review = start_review(directory, tmp_path / "changes.csv")
    review.decide_term("roll", "add", "bread")
    review.save_changes()
    assert "fo-1-1,roll,add,fo-1" in (tmp_path / "changes.csv").read_text()


def test_imports_are_watched_and_serve_output_in_other_directory(
    tmp_path, write_file, start_review
):
    (tmp_path / "output").mkdir()
    review = start_review(write_file("d.obo", EDIT_FILE), tmp_path / "output" / "d.obo")
    import_path = write_file("part.obo", "[Term]\nid: D:02\nname: bread\n")
    with pytest.raises(TaxograftError, match=r"imported from part\.obo"):
        review.decide_term("roll", "synonym", "bread")
    with pytest.raises(TaxograftError, match=r"imported from part\.obo"):
        review.decide_term("roll", "add", "drink", children=["bread"])
    review.decide_term("roll", "add", "bread")
    assert review.get_detail("roll")["chosen"][0]["imported"] == "part.obo"
    review.save_changes()
    review.decide_term("loaf", "add", "bread")
    assert {"+id: D:04", "+is_a: D:02 ! bread"} <= set(review.get_preview()["diff"])
    replace_text(import_path, "bread", "pastry")
    assert review.get_state("loaf") == "conflict"
