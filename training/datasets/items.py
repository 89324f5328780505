"""Derive item classification tasks: prune a taxonomy, and file what was cut under what remains."""

import heapq
import random
import re
from dataclasses import replace
from typing import NamedTuple

from benchmarks.support.datasets import read_concepts
from taxograft import Concept, Query, Taxonomy, Term, load, read_queries

MAX_ITEM_COUNT = 600
MAX_ITEMS_PER_CATEGORY = 12
SHOP_PATH = "files/shopify-categories.txt"

_ATTRIBUTE_TEXT = """
black white blue red gray navy silver green pink large small medium mini portable wireless premium
classic heavy-duty professional lightweight stainless steel cotton leather plastic wood adjustable
waterproof compact deluxe ultra pro plus series kit set new men's women's kids home outdoor travel
gift natural organic soft original vintage modern digital smart max value assorted round square
"""
_ATTRIBUTES = _ATTRIBUTE_TEXT.title().replace("'S", "'s").split()
_UNITS = ("oz", "Inch", "Pack", "Count", "lb", "ft", "Piece")


class Recipe(NamedTuple):
    path: str
    leaf_count: int = 400
    has_details: bool = False
    """Whether the categories keep their synonyms and definitions."""
    has_descriptions: bool = False
    """Whether the items keep their definitions."""
    has_titles: bool = False
    """Whether the items' labels are turned into product titles."""
    has_short_labels: bool = False
    """Whether a label omits its parent's words, as in "Bicycle Parts > Tires"."""
    remainder: str = ""
    """Where the items of dropped small categories go: "other" for a new leaf, or "inner"."""


class Task(NamedTuple):
    taxonomy: Taxonomy
    queries: list[Query]
    is_inner: bool = False


RECIPES = {
    "shop": Recipe(SHOP_PATH, 500, has_titles=True),
    "shop-short": Recipe(SHOP_PATH, 600, has_titles=True, has_short_labels=True),
    "shop-small": Recipe(SHOP_PATH, 40, has_titles=True, remainder="other"),
    "shop-inner": Recipe(SHOP_PATH, 400, has_titles=True, remainder="inner"),
    "procurement": Recipe("corpus/cpv_procurement.tsv.gz", 600, remainder="other"),
    "occupations": Recipe("corpus/esco_occupations.tsv.gz", 300, True, True),
    "places": Recipe("corpus/overture_places.tsv.gz", 200, remainder="inner"),
    # The encoder was not trained on the taxonomies below.
    "astronomy": Recipe("benchmarks/dev-uat/taxonomy.tsv", 250),
    "qualities": Recipe("benchmarks/dev-pato/taxonomy.tsv", 150, True, remainder="inner"),
    "traits": Recipe("benchmarks/dev-trait/taxonomy.tsv", 20, has_descriptions=True),
    "food": Recipe("benchmarks/completion-food/taxonomy.tsv", 120, False, True, remainder="other"),
}


def load_task(data_directory, name):
    """Return the task of `RECIPES[name]`, or for "naics", its validation split."""
    if name == "naics":
        taxonomy = load(data_directory / "items/naics/taxonomy.tsv")
        return Task(taxonomy, read_queries(data_directory / "items/naics/valid.tsv", taxonomy))
    recipe, path = RECIPES[name], data_directory / RECIPES[name].path
    source = load(path) if recipe.path == SHOP_PATH else Taxonomy(read_concepts(path))
    return derive_task(source, recipe, random.Random(name))


def derive_task(source, recipe, rng):
    # With one parent each, every concept has exactly one category.
    source = Taxonomy([replace(c, parents=c.parents[:1]) for c in source.values()])
    members = {id: [] for id in source}
    for id in source:
        for ancestor in source.path(id)[:-1]:
            members[ancestor].append(id)
    categories, item_ids = _prune_taxonomy(source, members, recipe, rng)
    taxonomy = Taxonomy([_simplify_category(c, source, recipe) for c in categories])
    queries = []
    for category_id, ids in item_ids.items():
        if recipe.has_titles and category_id in source and not taxonomy.children(category_id):
            ids = ids[:MAX_ITEMS_PER_CATEGORY] + [category_id] * (
                1 + min(len(ids), MAX_ITEMS_PER_CATEGORY)
            )
        for id in rng.sample(ids, min(len(ids), max(MAX_ITEMS_PER_CATEGORY, len(ids) // 4))):
            label = generate_title(source, id, rng) if recipe.has_titles else source[id].label
            definition = source[id].definition * recipe.has_descriptions
            queries.append(Query(Term(label, definition), (category_id,)))
    rng.shuffle(queries)
    return Task(taxonomy, queries[:MAX_ITEM_COUNT], recipe.remainder == "inner")


def _prune_taxonomy(source, members, recipe, rng):
    """Split large categories first. Return the kept concepts, and the others by category id."""
    categories, item_ids, frontier = [], {}, []

    def add_category(id):
        categories.append(source[id])
        heapq.heappush(frontier, (-len(members[id]) * rng.uniform(0.3, 1), id))

    for id in source.roots:
        add_category(id)
    while len(frontier) < recipe.leaf_count and frontier[0][0] < 0:
        parent = source[heapq.heappop(frontier)[1]]
        child_ids = sorted(source.children(parent.id), key=lambda id: -len(members[id]))
        kept_count = max(2, len(child_ids) * 2 // 3) if recipe.remainder else len(child_ids)
        for id in child_ids[:kept_count]:
            add_category(id)
        if dropped_ids := [m for id in child_ids[kept_count:] for m in (id, *members[id])]:
            if recipe.remainder == "other":
                categories.append(Concept(f"{parent.id}/other", f"Other {parent.label}", parent.id))
            item_ids[parent.id + "/other" * (recipe.remainder == "other")] = dropped_ids
    return categories, item_ids | {id: members[id] for _, id in frontier}


def _simplify_category(concept, source, recipe):
    if recipe.has_short_labels and concept.parents:
        stems = {word.rstrip("s") for word in source[concept.parents[0]].label.split()} - {"&"}
        words = [word for word in concept.label.split() if word.rstrip("s") not in stems]
        concept = replace(concept, label=" ".join(words).strip("& ") or concept.label)
    return concept if recipe.has_details else replace(concept, synonyms=(), definition="")


def generate_title(source, id, rng):
    """Return the label of `id` among a brand, a model number, attributes and related words."""

    def name_product(id):
        name = rng.choice(source[id].label.split(" & "))
        return re.sub("(?<=[^siu])s$", "", re.sub("ies$", "y", name))

    def sample_below(id):
        while child_ids := source.children(id):
            id = rng.choice(child_ids)
        return id

    def sample_attributes(max_count):
        return rng.sample(_ATTRIBUTES, rng.randint(0, max_count))

    path, name_words = source.path(id), name_product(id).split()
    syllables = (rng.choice("bcdfgklmnprstvz") + rng.choice("aeiou") for _ in range(2))
    words = ["".join(syllables).title() + rng.choice(["", "x", "n", "r"])]
    words += [f"{rng.choice('ABCDKMX')}{rng.randint(10, 9999)}"] * (rng.random() < 0.5)
    words += sample_attributes(3)
    for _ in range(rng.randint(0, 2)):  # Product lines and features are often ordinary words.
        words.append(rng.choice(name_product(sample_below(path[0])).split()))
    if rng.random() < 0.4:  # A title often hints at the department.
        words.append(name_product(rng.choice(path[:-1] or path)).split()[0])
    if name_words[1:] and rng.random() < 0.3:
        del name_words[rng.randrange(len(name_words))]
    words += name_words
    if rng.random() < 0.45:
        words += [rng.choice(["with", "for"]), name_product(sample_below(path[:2][-1]))]
    elif rng.random() < 0.4:
        words.append(rng.choice(name_product(rng.choice(list(source))).split()))
    if rng.random() < 0.7:
        words += [rng.choice(",-"), str(rng.randint(2, 64)), rng.choice(_UNITS)]
    return " ".join(words + sample_attributes(2))
