import pytest

from taxograft import Term
from taxograft.encoders.base import ConcatenatedEncoder
from taxograft.methods.classifier.texts import clean_item, encode_texts, split_exclusions


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Brenna GS-20 Stove 2.8kW", "Brenna Stove"),
        ("Brenna 3D Printer", "Brenna 3D Printer"),
        ("Salt &amp; <b>Pepper</b> Mill", "Salt & Pepper Mill"),
        ("Trim (except for vehicles), metal", "Trim , metal"),
        ("GS-20", "GS-20"),
        ("不锈钢水壶2升", "不锈钢水壶升"),
    ],
)
def test_clean_item_removes_markup_and_unknown_codes(title, expected):
    assert clean_item(Term(title), {"3d"}).label == expected


def test_split_exclusions_separates_the_excluded_words():
    assert split_exclusions("Pots (except Teapots) and Pans") == ("Pots and Pans", "Teapots")
    assert split_exclusions("Exceptional Pots") == ("Exceptional Pots", "")


def test_encode_texts_locates_title_and_head(encoder, baseline_encoder):
    terms = [Term("Dome tent with a bag", "It sleeps two."), Term("of"), Term("tent " * 59)]
    texts = encode_texts(ConcatenatedEncoder([encoder, baseline_encoder]), terms)
    lengths = [(text.head_length, text.title_length, len(text.word_vectors)) for text in texts]
    assert lengths == [(2, 3, 5), (1, 1, 1), (46, 46, 46)]
