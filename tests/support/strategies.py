"""Random taxonomies and text with special characters, for the property tests."""

from hypothesis import strategies as st

from taxograft import Concept

label_texts = (
    st.text("abcXYZ019 é日,;\"'\\!{}[]<>&=+@:#", min_size=1, max_size=12)
    .map(lambda s: " ".join(s.split()))
    .filter(bool)
)


@st.composite
def concept_lists(draw, acyclic=True):
    concept_count = draw(st.integers(1, 12))
    concepts = []
    for index in range(concept_count):
        choices = range(index) if acyclic else range(concept_count + 1)
        parents = draw(st.sets(st.sampled_from(choices), max_size=3)) if choices else ()
        label, *synonyms = draw(st.lists(label_texts, min_size=1, max_size=3, unique=True))
        parent_ids = tuple(sorted(f"ex:c{p}" for p in parents))
        definition = draw(label_texts | st.just(""))
        concepts.append(
            Concept(f"ex:c{index}", label, parent_ids, tuple(sorted(synonyms)), definition)
        )
    return concepts
