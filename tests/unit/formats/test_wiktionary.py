"""Parsing of Wiktionary dumps in JSON Lines."""

import gzip
import json

import pytest

from taxograft import Concept, InputError, load


def format_entry(word, language="en", pos="noun", **fields):
    return json.dumps(
        {"word": word, "lang_code": language, "pos": pos, **fields}, ensure_ascii=False
    )


DUMP = "\n".join(
    [
        format_entry(
            "oak",
            senses=[{"glosses": ["A plant.", "A tall tree."], "hypernyms": [{"word": "tree"}]}],
        ),
        json.dumps({"title": "Oak", "redirect": "oak"}),
        format_entry(
            "tree", senses=[{"tags": ["no-gloss"]}], hyponyms=[{"word": "oak"}, {"word": "elm"}]
        ),
        format_entry("tree", pos="verb", senses=[{"glosses": ["To chase up a tree."]}]),
        "",
        format_entry(
            "дуб", "ru", senses=[{"glosses": ["род деревьев"]}], hypernyms=[{"word": "де́рево"}]
        ),
    ]
)


def test_edges_are_read_from_hypernyms_hyponyms_and_senses(write_file):
    assert list(load(write_file("dump.jsonl", DUMP)).values()) == [
        Concept("oak/noun", "oak", ("tree/noun",), definition="A tall tree."),
        Concept("tree/noun", "tree"),
        Concept("elm/noun", "elm", ("tree/noun",)),
    ]


def test_synonyms_are_read_from_senses_and_entries(write_file):
    senses = [{"synonyms": [{"word": "oak  tree"}]}, {"synonyms": [{"word": "oakwood"}, "acorn"]}]
    synonyms = [{"word": word} for word in ("Quercus", "oak tree", "oak", "—", "", None)]
    lines = [
        DUMP,
        format_entry("oak", senses=senses, synonyms=synonyms),
        format_entry("oak", synonyms=[{"word": "encina"}]),
        format_entry("oak", pos="verb", synonyms=[{"word": "barrel"}]),
        format_entry("tree", "fy", synonyms=[{"word": "stap"}]),
        format_entry("дерево", "ru", synonyms=[{"word": "дре́во"}]),
    ]
    path = write_file("dump.jsonl", "\n".join(lines))
    assert {id: concept.synonyms for id, concept in load(path).items()} == {
        "oak/noun": ("oak tree", "oakwood", "Quercus", "encina"),
        "tree/noun": (),
        "elm/noun": (),
    }
    assert load(path, language="ru")["дерево/noun"].synonyms == ("древо",)


def test_gzip_dump_loads_unless_truncated(write_file):
    compressed = gzip.compress(DUMP.encode())
    assert load(write_file("dump.jsonl.gz", compressed)) == load(write_file("dump.jsonl", DUMP))
    with pytest.raises(InputError, match="damaged"):
        load(write_file("truncated.jsonl.gz", compressed[:-9]))


def test_language_option_selects_entries_and_strips_stress_marks(write_file):
    taxonomy = load(write_file("dump.jsonl", DUMP), language="ru")
    assert taxonomy["дуб/noun"] == Concept("дуб/noun", "дуб", ("дерево/noun",), (), "род деревьев")


def test_truncated_dump_and_missing_language_are_rejected(write_file):
    with pytest.raises(InputError, match="line 6: this is not one whole JSON object"):
        load(write_file("dump.jsonl", DUMP[:-5]))
    with pytest.raises(InputError, match="Choose a language from: en, ru"):
        load(write_file("dump.jsonl", DUMP), language="fr")


def test_entry_with_invalid_language_code_is_logged(write_file, caplog):
    invalid_entry = format_entry("ash", "e n", hypernyms=[{"word": "tree"}])
    load(write_file("dump.jsonl", f"{DUMP}\n{invalid_entry}"))
    assert "1 entries with no usable lang_code, the first on line 7" in caplog.text
