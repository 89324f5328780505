import numpy as np

import taxograft
from taxograft import Term
from taxograft.methods import MethodResources
from taxograft.methods.classifier.index import CategoryIndex, encode_categories
from taxograft.methods.classifier.profiles import BranchProfiles
from taxograft.methods.ranker.lexical.key_bags import TokenizedTerms
from taxograft.methods.ranker.vector_index import dequantize_codes
from taxograft.utils.cache import Cache
from tests.support.paths import REPOSITORY_ROOT

STOVE, KETTLE = "Camping > Cooking > Stoves", "Camping > Cooking > Kettles"
HELMET, GLOVES = "Cycling > Clothing > Helmets", "Cycling > Clothing > Gloves"
TITLE = "Zorvik Mini"
DOCUMENTS = [("Zorvik Max", KETTLE), ("Malumo Max", GLOVES), (TITLE, HELMET), (TITLE, GLOVES)]


def extract_word_bags(titles):
    return {"words": TokenizedTerms([Term(title) for title in titles]).extract_all_words()}


def test_held_out_example_gets_the_features_of_a_new_item(encoder, isolated_cache):
    taxonomy = taxograft.load(REPOSITORY_ROOT / "examples" / "shop.txt")
    index = CategoryIndex(taxonomy, encode_categories(taxonomy, MethodResources(encoder, Cache())))
    candidates = np.array([[taxonomy.index_by_id[id] for id in (STOVE, HELMET, GLOVES)]])
    codes = index.codes[0, [0, 1, 2, 2]]

    def extract_features(document_count, own_documents):
        titles, ids = zip(*DOCUMENTS[:document_count], strict=True)
        categories = np.array([taxonomy.index_by_id[id] for id in ids])
        bags = extract_word_bags(titles)
        profiles = BranchProfiles(index, categories, codes[:document_count], bags)
        own_documents = np.array(own_documents, int)
        arguments = candidates, own_documents, np.zeros_like(own_documents)
        vectors = dequantize_codes(codes[-1:])
        return dict(profiles.extract_columns(extract_word_bags([TITLE]), vectors, *arguments))

    expected = extract_features(2, [])
    # Only the stoves have a sibling with the word "Zorvik".
    assert expected["parent words lift"].argmax() == 0
    for name, values in extract_features(4, [2, 3]).items():
        np.testing.assert_allclose(values, expected[name], atol=0.01, err_msg=name)
