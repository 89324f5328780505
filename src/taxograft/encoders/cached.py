"""Cache vectors on disk, so that each text is encoded once across runs and taxonomy releases."""

from collections.abc import Iterator, Sequence

import numpy as np

from taxograft.encoders.base import SPANS, DerivedEncoder, Encoder, EncoderInput, Vectors
from taxograft.utils.cache import Cache, compute_content_key
from taxograft.utils.progress import ProgressCallback, ignore_progress

# Each chunk is stored as soon as it is encoded, so that an interrupted run can resume.
_TEXTS_PER_CHUNK = 4096


def encode_cached(
    encoder: Encoder,
    texts: Sequence[EncoderInput],
    cache: Cache,
    progress: ProgressCallback = ignore_progress,
) -> Vectors:
    """Return `encoder.encode(texts)`, encoding only the texts that are not in `cache`."""
    return np.concatenate(list(iter_cached_vectors(encoder, texts, cache, progress)), axis=1)


def iter_cached_vectors(
    encoder: Encoder, texts: Sequence[EncoderInput], cache: Cache, progress: ProgressCallback
) -> Iterator[Vectors]:
    """Yield the vectors of consecutive chunks of `texts`, shaped (spans, texts, dimensions)."""
    if isinstance(encoder, DerivedEncoder):
        base_chunks = iter_cached_vectors(encoder.base_encoder, texts, cache, progress)
        yield from map(encoder.transform_vectors, base_chunks)
        return
    table_name, has_encoded = f"vectors-{encoder.key}", False
    for start in range(0, len(texts), _TEXTS_PER_CHUNK):
        chunk = texts[start : start + _TEXTS_PER_CHUNK]
        keys = [compute_content_key(*encoder.get_encoded_fields(text)) for text in chunk]
        blobs = cache.load_values(table_name, keys)

        def report_progress(
            step: str, completed: int, _total: int, offset: int = start + len(blobs)
        ) -> None:
            progress(step, offset + completed, len(texts))

        if missing_indices := [i for i in range(len(chunk)) if i not in blobs]:
            missing_texts = [chunk[i] for i in missing_indices]
            encoded = encoder.encode(missing_texts, report_progress).astype("<f2")
            blobs.update((i, encoded[:, row].tobytes()) for row, i in enumerate(missing_indices))
            cache.store_values(table_name, ((keys[i], blobs[i]) for i in missing_indices))
            has_encoded = True
        elif has_encoded:
            report_progress("Encoding", 0, 0)
        vectors = np.frombuffer(b"".join(blobs[i] for i in range(len(chunk))), dtype="<f2")
        yield vectors.reshape(len(chunk), len(SPANS), -1).swapaxes(0, 1).astype("f4", order="C")
