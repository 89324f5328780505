"""Readers for static word vectors, and an encoder that averages them."""

import hashlib
import mmap
import re
import struct
import tarfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

import numpy as np

from taxograft.encoders.base import Encoder, EncoderInput, Vectors, normalize_and_quantize
from taxograft.errors import MissingExtraError, ModelError
from taxograft.utils.cache import compute_content_key
from taxograft.utils.progress import ProgressCallback, ignore_progress

_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_HASH_SAMPLE_COUNT, _HASH_SAMPLE_BYTES = 256, 1 << 16
_MAX_AVERAGED_WORDS = 64
_OPENING_WORD_COUNT = 6
# The suffixes by which an out-of-vocabulary word is matched, in order of preference.
_SUFFIX_LENGTHS = (6, 5, 4, 3)


class WordVectors(ABC):
    """A read-only table of static word vectors."""

    key: str
    """A hash of the content."""
    dimensions: int

    @abstractmethod
    def list_words(self) -> Sequence[str]:
        """Return the words in file order, which by convention is descending frequency."""

    @abstractmethod
    def get_vector(self, word: str) -> Vectors | None:
        """Return a vector of shape (dimensions,), or None if `word` is out of vocabulary."""


class WordAverageEncoder(Encoder):
    """Represents a text by the mean of its word vectors, as Cho et al. represent a synset.

    The name span is the mean over all words of all names, including repeats. The full span gives
    equal weight to that and to the mean of the definition's words.
    """

    def __init__(self, word_vectors: WordVectors) -> None:
        self._word_vectors = word_vectors
        self.key = compute_content_key("averaged", _SUFFIX_LENGTHS, word_vectors.key)
        self._get_word_vector = lru_cache(1 << 16)(self._compute_word_vector)

    def get_vocabulary(self) -> Sequence[str]:
        return self._word_vectors.list_words()

    def encode(
        self, texts: Sequence[EncoderInput], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        span_vectors = []
        for text in texts:
            name_words = " ".join(text.names).replace("_", " ").split() or [""]
            name_vector = self._average_words(name_words)
            if words := re.findall(r"\w+", text.definition[: 20 * _MAX_AVERAGED_WORDS]):
                definition_vector = normalize_and_quantize(self._average_words(words))
                full_vector = normalize_and_quantize(name_vector) + definition_vector
                opening_vector = self._average_words(words[:_OPENING_WORD_COUNT])
                span_vectors.append((full_vector, name_vector, opening_vector))
            else:
                span_vectors.append((name_vector, name_vector, name_vector))
        progress("Encoding", len(texts), len(texts))
        return normalize_and_quantize(np.array(span_vectors).swapaxes(0, 1))

    def _average_words(self, words: list[str]) -> Vectors:
        vectors = [self._get_word_vector(word) for word in words[:_MAX_AVERAGED_WORDS]]
        mean: Vectors = np.mean(vectors, axis=0)
        return mean

    def _compute_word_vector(self, word: str) -> Vectors:
        lowercase_word = word.lower()
        # Cased vectors often have a proper noun only in its capitalized form.
        for form in (lowercase_word, word):
            if (vector := self._word_vectors.get_vector(form)) is not None:
                return vector
        # A suffix such as "-idae" often indicates a category, whereas a random vector is noise.
        for length in _SUFFIX_LENGTHS:
            if matching_words := self._words_by_suffix.get(lowercase_word[-length:]):
                return self._average_words(matching_words)
        rng = np.random.default_rng(zlib.crc32(lowercase_word.encode()))
        return rng.uniform(-0.8, 0.8, self._word_vectors.dimensions).astype(np.float32)

    @cached_property
    def _words_by_suffix(self) -> dict[str, list[str]]:
        words_by_suffix: dict[str, list[str]] = {}
        for word in self._word_vectors.list_words():
            if word.isalpha() and word.islower():
                for length in _SUFFIX_LENGTHS:
                    words_by_suffix.setdefault(word[-length:], []).append(word)
        return words_by_suffix


def find_word_vectors(name: str) -> Path | None:
    """Return the file `name`, or the vocabulary directory of the spaCy pipeline `name`, or None.

    A pipeline is a directory or an installed package.
    """
    path = Path(name).expanduser()
    if not path.exists() and name.isidentifier() and (spec := PathFinder.find_spec(name)):
        path = Path(spec.origin or name).parent  # The package is not imported, so no code runs.
    if path.is_dir():
        matches = [*path.glob("vocab/key2row"), *path.glob("*/vocab/key2row")]
        return matches[0].parent if matches else None
    return path if path.is_file() else None


def load_word_vectors(name: str) -> WordVectors | None:
    """Load the vectors at `find_word_vectors(name)`, or return None if there is no such path."""
    if (path := find_word_vectors(name)) is None:
        return None
    try:
        if path.is_dir():
            return _SpacyVectors(path)
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if path.suffix == ".tar":
            return _NavecVectors(path, data)
        if data[:4] == _FASTTEXT_MAGIC:
            return _FastTextVectors(data)
        return _Word2VecVectors(path, data)
    except (OSError, ValueError, LookupError, struct.error, tarfile.TarError) as error:
        raise _build_read_error(path, str(error)) from error


class _Word2VecVectors(WordVectors):
    """Reads text or binary word2vec, GloVe and fastText .vec files, parsing vectors on demand."""

    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self._path, self._data, self.key = path, data, _hash_samples(data)
        first_line = data.readline()
        header = re.fullmatch(rb"(\d+) (\d+)\s*", first_line)  # The word count and the dimensions.
        self.dimensions = int(header[2]) if header else len(first_line.split()) - 1
        offset = len(first_line) if header else 0
        sample = data[offset : offset + 200].partition(b" ")[2].partition(b"\n")[0]
        self._is_binary = bool(header) and not re.fullmatch(rb"[-+.\deE\s]{3,}", sample)
        self._vector_offsets: dict[str, int] = {}
        while (word_end := data.find(b" ", offset)) > 0:
            word = data[offset:word_end].strip().decode(errors="replace")
            self._vector_offsets.setdefault(word, word_end + 1)
            line_end = data.find(b"\n", word_end) + 1 or len(data)
            offset = word_end + 1 + 4 * self.dimensions if self._is_binary else line_end
        if not self.dimensions or (header and int(header[1]) > 2 * len(self._vector_offsets)):
            raise ValueError("the file is truncated or in an unsupported format")
        # Parsing the first and last vectors detects most damaged files early.
        words = self.list_words()
        self.get_vector(words[0])
        self.get_vector(words[-1])

    def list_words(self) -> Sequence[str]:
        return list(self._vector_offsets)

    def get_vector(self, word: str) -> Vectors | None:
        if (offset := self._vector_offsets.get(word)) is None:
            return None
        try:
            if self._is_binary:
                return np.frombuffer(self._data, "<f4", self.dimensions, offset).astype(np.float32)
            line = self._data[offset : self._data.find(b"\n", offset) + 1 or None]
            # A few GloVe words contain spaces, so the values are counted from the end of the line.
            values = np.array(line.split()[-self.dimensions :], dtype=np.float32)
            return values.reshape(self.dimensions)
        except ValueError as error:
            detail = f"invalid vector at the word {word[:40]!r}"
            raise _build_read_error(self._path, detail) from error


class _FastTextVectors(WordVectors):
    """Reads a fastText .bin file, whose character n-grams give every word a vector."""

    def __init__(self, data: mmap.mmap) -> None:
        self.key = _hash_samples(data)
        header = struct.Struct("<2i12id3i2q")
        fields = header.unpack_from(data)
        self.dimensions = fields[2]
        self._bucket_count, min_ngram_length, max_ngram_length = fields[10:13]
        entry_count, word_count, _, _, pruned_count = fields[15:]
        self._ngram_lengths = range(max(min_ngram_length, 1), max_ngram_length + 1)
        self._row_by_word = {}
        offset = header.size
        for row in range(entry_count):
            word_end = data.find(b"\0", offset)
            if word_end < 0:
                raise ValueError("the file is truncated")
            if row < word_count:
                self._row_by_word[data[offset:word_end].decode(errors="replace")] = row
            offset = word_end + 10  # Skip the terminator, an int64 count and a one-byte type.
        is_quantized, *shape = struct.unpack_from("<?2q", data, offset + 8 * max(pruned_count, 0))
        if is_quantized or pruned_count > 0:
            raise ValueError("quantized fastText models are not supported")
        self._matrix = np.frombuffer(data, "<f4", shape[0] * shape[1], offset + 17).reshape(shape)

    def list_words(self) -> Sequence[str]:
        return list(self._row_by_word)

    def get_vector(self, word: str) -> Vectors | None:
        rows = [self._row_by_word[word]] if word in self._row_by_word else []
        padded_word = f"<{word[:100]}>"
        for length in self._ngram_lengths if self._bucket_count else ():
            margin = length == 1  # A boundary marker alone is not an n-gram.
            for start in range(margin, len(padded_word) - length + 1 - margin):
                bucket = self._hash_ngram(padded_word[start : start + length]) % self._bucket_count
                rows.append(len(self._matrix) - self._bucket_count + bucket)
        return self._matrix[rows].mean(axis=0) if rows else None

    @staticmethod
    def _hash_ngram(ngram: str) -> int:
        """Return the FNV-1a hash of `ngram`, treating its bytes as signed, as fastText does."""
        value = 2166136261
        for byte in ngram.encode():
            value = (value ^ (byte - 256 * (byte > 127))) * 16777619 & 0xFFFFFFFF
        return value


class _NavecVectors(WordVectors):
    def __init__(self, path: Path, data: mmap.mmap) -> None:
        try:
            from navec import Navec
        except ImportError as error:
            raise MissingExtraError("A navec archive", "vectors") from error
        self._navec, self.key = Navec.load(path), _hash_samples(data)
        self.dimensions = int(self._navec.pq.dim)

    def list_words(self) -> Sequence[str]:
        vocabulary = self._navec.vocab
        word_counts = zip(vocabulary.words, vocabulary.counts, strict=True)
        return [word for word, count in sorted(word_counts, key=lambda pair: -pair[1]) if count]

    def get_vector(self, word: str) -> Vectors | None:
        vector: Vectors | None = self._navec.get(word)
        return vector


class _SpacyVectors(WordVectors):
    """Reads only a spaCy pipeline's vocabulary, because its configuration could run code."""

    def __init__(self, directory: Path) -> None:
        try:
            from spacy.vocab import Vocab
        except ImportError as error:
            raise MissingExtraError("A spaCy pipeline", "vectors") from error
        self._vocab = Vocab().from_disk(directory, exclude=["lookups"])
        self.dimensions = self._vocab.vectors_length
        if not self.dimensions:
            raise ValueError("the pipeline has no word vectors")
        self.key = _hash_samples(np.asarray(self._vocab.vectors.data).tobytes())

    def list_words(self) -> Sequence[str]:
        return [self._vocab.strings[key] for key in self._vocab.vectors.key2row]

    def get_vector(self, word: str) -> Vectors | None:
        return np.asarray(self._vocab.get_vector(word)) if self._vocab.has_vector(word) else None


def _build_read_error(path: Path, detail: str) -> ModelError:
    return ModelError(
        f"Cannot read word vectors from {path} ({detail}). Use an uncompressed word2vec, GloVe or "
        "fastText file, a navec archive or a spaCy pipeline."
    )


def _hash_samples(data: mmap.mmap | bytes) -> str:
    """Hash the size of `data` and about 16 MB of evenly spaced samples: files reach gigabytes."""
    starts = range(0, len(data), max(len(data) // _HASH_SAMPLE_COUNT, _HASH_SAMPLE_BYTES))
    samples = b"".join(data[start : start + _HASH_SAMPLE_BYTES] for start in starts)
    return hashlib.sha256(b"%d %s" % (len(data), samples)).hexdigest()
