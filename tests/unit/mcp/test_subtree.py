from hypothesis import given
from hypothesis import strategies as st

from taxograft import Concept, Taxonomy
from taxograft.mcp.browsing import iter_subtree


@given(
    st.lists(st.sets(st.integers(0, 11), max_size=3), min_size=1, max_size=12), st.integers(0, 5)
)
def test_subtree_lists_each_edge_within_depth_once(parent_sets, max_depth):
    taxonomy = Taxonomy(
        Concept(str(index), f"c{index}", tuple(str(p) for p in sorted(parents) if p < index))
        for index, parents in enumerate(parent_sets)
    )
    rows = list(iter_subtree(taxonomy, taxonomy.roots, max_depth))
    expected_rows = [(id, None, 0) for id in taxonomy.roots] + [
        (child, parent, taxonomy.depth(parent) + 1)
        for child, parent, _ in taxonomy.list_edges()
        if taxonomy.depth(parent) < max_depth
    ]
    assert sorted(rows, key=str) == sorted(expected_rows, key=str)
    lineage = [None]
    for id, parent, depth in rows:
        assert lineage[depth] == parent
        lineage[depth + 1 :] = [id]
