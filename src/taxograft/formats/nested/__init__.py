"""Taxonomies in JSON and YAML."""

from taxograft.formats.document import ReadOptions, WritableDocument
from taxograft.formats.nested.name_tree import NameTreeDocument
from taxograft.formats.nested.nodes import SyntaxTree
from taxograft.formats.nested.obographs import OboGraphsDocument, is_obo_graphs
from taxograft.formats.nested.record_editor import EditableRecordDocument
from taxograft.formats.nested.record_finder import has_records


def read_nested_document(tree: SyntaxTree, options: ReadOptions) -> WritableDocument:
    """Return the document for the layout of `tree`: OBO Graphs, records or a tree of names."""
    if any("lang_code" in item.pairs and "word" in item.pairs for item in tree.root.items[:1]):
        raise tree.source.make_error(
            "a Wiktextract file must have one entry per line and nothing else."
        )
    if is_obo_graphs(tree):
        return OboGraphsDocument(tree, options)
    if has_records(tree, options):
        return EditableRecordDocument(tree, options)
    return NameTreeDocument(tree)
