"""Small taxonomies that are directories, in the layouts of Open English WordNet and Shopify."""

import yaml


def build_synset(members, hypernym=None, relation="hypernym"):
    links = {relation: [hypernym]} if hypernym else {}
    return {"definition": [f"a {members[0]}"], **links, "members": members, "partOfSpeech": "n"}


def build_entry(key, synset_id, part_of_speech="n"):
    return {part_of_speech: {"sense": [{"id": key, "synset": synset_id}]}}


def build_category(id, name, *children):
    return {"id": id, "name": name, "children": list(children), "attributes": []}


WORDNET_FILES = {
    "noun.Tops.yaml": {"00000010-n": build_synset(["food"])},
    "noun.food.yaml": {
        "00000020-n": build_synset(["bread"], "00000010-n"),
        "00000030-n": build_synset(["bun"], "00000010-n"),
        "00000040-n": build_synset(["Bap"], "00000020-n", "instance_hypernym"),
    },
    "verb.creation.yaml": {"00000050-v": build_synset(["bake"]) | {"partOfSpeech": "v"}},
    "adj.all.yaml": {"00000060-a": build_synset(["fresh"]) | {"partOfSpeech": "a"}},
    "entries-b.yaml": {
        "Bap": build_entry("bap%1:13:00::", "00000040-n"),
        "bake": build_entry("bake%2:36:00::", "00000050-v", "v"),
        "bread": build_entry("bread%1:13:00::", "00000020-n"),
        "bun": build_entry("bun%1:13:02::", "00000030-n", "n-1"),
    },
    "entries-f.yaml": {"food": build_entry("food%1:03:00::", "00000010-n")},
    "frames.yaml": {"via": "Somebody ----s"},
}
CATEGORY_FILES = {
    "dr_drinks.yml": [
        build_category("dr", "drink", "dr-1", "dr-2"),
        build_category("dr-1", "coffee"),
        build_category("dr-2", "tea"),
    ],
    "fo_food.yml": [build_category("fo", "food", "fo-1"), build_category("fo-1", "bread")],
}


def write_directory(directory, files):
    directory.mkdir()
    for name, content in files.items():
        options = {"sort_keys": False, "explicit_start": True} if name.endswith(".yml") else {}
        (directory / name).write_text(yaml.safe_dump(content, **options), "utf-8")
    return directory


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}
