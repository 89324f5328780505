"""The PyTorch backend for sentence encoders, used on a GPU and for models without an ONNX file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import torch
import transformers

from taxograft.encoders.base import EncoderInput, Vectors
from taxograft.encoders.device import CPU
from taxograft.encoders.sentence import SentenceEncoder, TokenIds
from taxograft.encoders.settings import EncoderSettings

# (texts per chunk, tokens per batch). Saturating a GPU takes far more of both.
_CPU_LIMITS, _GPU_LIMITS = (512, 1024), (4096, 32_768)
# Transformers changes PyTorch's global state while it loads a model.
_LOAD_LOCK = Lock()


def _load_pretrained_model(directory: Path) -> Any:
    """Load an untrusted model, without running its code or downloading anything."""
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    with _LOAD_LOCK:
        return transformers.AutoModel.from_pretrained(
            directory,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            attn_implementation="eager",
            dtype=torch.float32,
        )


class TorchEncoder(SentenceEncoder):
    def __init__(
        self, model_path: Path, tokenizer_path: Path, settings: EncoderSettings, device: str = CPU
    ) -> None:
        self._device, self.encodes_terms_in_batches = device, device != CPU
        self._chunk_size, self._max_batch_tokens = _CPU_LIMITS if device == CPU else _GPU_LIMITS
        super().__init__(model_path, tokenizer_path, settings)

    def _load_model(self, model_path: Path) -> None:
        self._model = _load_pretrained_model(model_path.parent).to(self._device)

    def _encode_chunks(self, texts: Sequence[EncoderInput]) -> Iterable[Vectors]:
        starts = range(0, len(texts), self._chunk_size)
        return (self._encode_chunk(texts[start : start + self._chunk_size]) for start in starts)

    @torch.inference_mode()
    def _compute_states(self, token_ids: TokenIds) -> Vectors:
        # The batch and the device affect only the last float32 digit. Quantization removes that
        # difference from all but one component in every few texts, so all devices share one `key`.
        states: Vectors = self._model(torch.tensor(token_ids, device=self._device))[0].cpu().numpy()
        return states
