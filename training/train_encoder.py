"""Train the ranker's three-layer English encoder, with all-MiniLM-L6-v2 as its teacher.

    python -m training.train_encoder DATA OUTPUT_DIRECTORY [--device cuda]

Saved models rely on the files in src/taxograft/encoders/bundled, so a new encoder gets a new
directory there. Then run `training.pretrain` and `training.pretrain_thorough`.
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch.nn import functional

from taxograft.encoders.device import CPU, check_device
from taxograft.encoders.hub import resolve_model_files
from training.encoder.batches import Batch, BatchSampler
from training.encoder.data import load_training_data
from training.encoder.export import export_model, get_input_range
from training.encoder.losses import compute_contrastive_loss, compute_distillation_loss

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
STUDENT_LAYERS = (0, 2, 4)
WARMUP_FRACTION, LOG_INTERVAL = 0.05, 250


def build_student(teacher):
    student = copy.deepcopy(teacher)
    student.encoder.layer = torch.nn.ModuleList(student.encoder.layer[i] for i in STUDENT_LAYERS)
    student.config.num_hidden_layers = len(STUDENT_LAYERS)
    for module in student.encoder.modules():
        if isinstance(module, torch.nn.Linear):
            # The student adapts to the int8 ranges, so that it needs no calibration.
            module.register_forward_pre_hook(
                lambda linear, inputs: functional.hardtanh(inputs[0], *get_input_range(linear))
            )
    return student


def encode_spans(model, batch):
    """Return unit vectors of shape (texts, spans, dimensions)."""
    lengths, order = batch.token_ids.count_nonzero(dim=1).sort()
    vectors = []
    # Half of the texts are short, and a separate pass saves most of their padding.
    for rows, row_lengths in zip(order.chunk(2), lengths.chunk(2), strict=True):
        length = int(row_lengths[-1])
        token_ids = batch.token_ids[rows, :length]
        with torch.autocast("cuda", torch.bfloat16, enabled=token_ids.is_cuda):
            states = model(token_ids, attention_mask=token_ids > 0).last_hidden_state
        vectors.append(batch.span_masks[rows, :, :length].float() @ states.float())
    return functional.normalize(torch.cat(vectors)[order.argsort()], dim=-1)


def train_student(teacher, taxonomies, arguments):
    # Both models stay in evaluation mode, because dropout only slows down distillation.
    student, step_count = build_student(teacher), arguments.steps
    sampler = BatchSampler(taxonomies, teacher.config.vocab_size, np.random.default_rng(0))
    parameter_groups = [
        {"params": student.encoder.parameters(), "lr": arguments.learning_rate},
        {"params": student.embeddings.parameters(), "lr": arguments.embedding_learning_rate},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, betas=(0.9, 0.98), fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda i: min((i + 1) / (WARMUP_FRACTION * step_count), 1 - i / step_count)
    )
    start_time = time.monotonic()
    for step in range(1, step_count + 1):
        arrays = sampler.sample_batch(arguments.groups)
        batch = Batch(*(torch.from_numpy(array).to(arguments.device) for array in arrays))
        with torch.no_grad():
            teacher_vectors = encode_spans(teacher, batch)
        vectors = encode_spans(student, batch)
        distillation_loss = compute_distillation_loss(vectors, teacher_vectors)
        contrastive_loss = compute_contrastive_loss(vectors, batch)
        optimizer.zero_grad()
        (distillation_loss + arguments.contrastive_weight * contrastive_loss).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        if step % LOG_INTERVAL == 0 or step == step_count:
            print(
                f"Step {step}, {time.monotonic() - start_time:.0f} s: distillation loss "
                f"{distillation_loss.item():.4f}, contrastive loss {contrastive_loss.item():.3f}",
                flush=True,
            )
    return student


def parse_arguments(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory that contains corpus and benchmarks")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--device", default=CPU, help="cpu, cuda or a GPU such as cuda:1")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--groups", type=int, default=24, help="groups of concepts per batch")
    parser.add_argument("--learning-rate", type=float, default=6e-4)
    parser.add_argument("--embedding-learning-rate", type=float, default=1e-4)
    parser.add_argument("--contrastive-weight", type=float, default=0.04)
    return parser.parse_args(argv)


def main(argv=None):
    arguments = parse_arguments(argv)
    # Any device other than the CPU selects the full-precision weights.
    weights_path, tokenizer_path = resolve_model_files(TEACHER, device="cuda")
    check_device(arguments.device)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    taxonomies = load_training_data(arguments.data, tokenizer_path)
    print(f"Training on {sum(len(t.parents) for t in taxonomies):,} concepts.", flush=True)
    teacher = transformers.BertModel.from_pretrained(
        weights_path.parent, add_pooling_layer=False, dtype=torch.float32
    )
    # cuDNN's attention compiles a kernel for each new batch shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    student = train_student(teacher.to(arguments.device), taxonomies, arguments)
    (arguments.output_directory / "model.onnx").write_bytes(export_model(student))
    tokenizer = Tokenizer.from_file(str(tokenizer_path))
    tokenizer.save(str(arguments.output_directory / "tokenizer.json"), pretty=False)


if __name__ == "__main__":
    main()
