"""Map the IRIs of imports to local paths, with an OASIS XML catalog and no network access."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from taxograft.formats.text import markup
from taxograft.formats.text.source import SourceFile
from taxograft.utils.files import read_signature

CATALOG_NAME = "catalog-v001.xml"


class XmlCatalog:
    """The `uri`, `rewriteURI` and `nextCatalog` entries of an OASIS XML catalog."""

    def __init__(self, path: Path) -> None:
        self._locations: dict[str, str] = {}
        self._rewrites: dict[str, str] = {}
        self.paths: list[Path] = []
        """The catalog files that were looked for, whether or not they exist."""
        pending, visited = [path], set[str]()
        while pending:
            self.paths.append(path := pending.pop(0))
            if read_signature(path) and os.path.realpath(path) not in visited:
                visited.add(os.path.realpath(path))
                pending += self._read_entries(path)

    def resolve_import(self, iri: str, importer_path: Path) -> Path | None:
        """Return the path that `iri` maps to, which may not exist, or None if it is not local."""
        prefix = max(filter(iri.startswith, self._rewrites), key=len, default=None)
        if iri in self._locations:
            location = self._locations[iri]
        elif prefix is not None:
            location = self._rewrites[prefix] + iri.removeprefix(prefix)
        else:
            location = _join_uri(importer_path.as_uri(), iri)
        return _convert_to_path(location)

    def _read_entries(self, path: Path) -> Iterator[Path]:
        """Record the catalog's mappings, of which the first wins, and yield `nextCatalog` paths."""
        root = markup.parse_xml(SourceFile.from_path(path))
        bases = {root.parent: path.as_uri()}
        for element in root.iter_elements():
            base = bases[element] = _join_uri(bases[element.parent], element.get("xml:base"))
            if element.local_name == "uri":
                self._locations.setdefault(element.get("name"), _join_uri(base, element.get("uri")))
            elif element.local_name == "rewriteURI":
                replacement = _join_uri(base, element.get("rewritePrefix"))
                self._rewrites.setdefault(element.get("uriStartString"), replacement)
            elif element.local_name == "nextCatalog":
                yield from filter(None, [_convert_to_path(_join_uri(base, element.get("catalog")))])


def _join_uri(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference.replace("\\", "/"))  # Windows path separators.
    except ValueError:  # A malformed host, which cannot be a local file.
        return ""


def _convert_to_path(uri: str) -> Path | None:
    """Return the path of a local `file:` URI, or None for other URIs and network shares."""
    if not re.match(r"file:(?:///|/)[^/]", uri):
        return None
    return Path(url2pathname(urlsplit(uri).path))
