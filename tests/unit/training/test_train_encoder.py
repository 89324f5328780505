"""The training script of the bundled encoder."""

import csv
import gzip

import numpy as np
import pytest
import torch
import transformers

from taxograft import load
from taxograft.encoders import EncoderInput, load_encoder
from taxograft.encoders.hub import resolve_model_files
from taxograft.encoders.settings import EncoderSettings
from taxograft.encoders.tokenization import SpanTokenizer
from taxograft.taxonomy import normalize_label
from training import train_encoder
from training.encoder import data
from training.encoder.batches import Batch
from training.encoder.export import export_model
from training.encoder.losses import compute_contrastive_loss

HEADER = "id\tlabel\tsynonyms\tdefinition\tparents\n"
TAXONOMY_TSV = (
    f"{HEADER}T1\ttool\t\t\t\n"
    "T2\thand saw\t\tA tool that cuts.\tT1\n"
    "T3\tfretsaw\tcoping saw|jig saw\t\tT2\n"
    "T4\thammer\t\t\tT1\n"
    "T5\tchisel\t\t\tT1\n"
    "T6\tplane\t\t\tT1\n"
)
QUERY_ROWS = {
    "benchmarks/wn18rr-tools/test.tsv": "Q1\tHand-Saw",
    "benchmarks/wn18rr-tools/valid.tsv": "T4\tmallet",
    "releases/tools/test.tsv": "Q2\tjigsaw",
    "releases/tools/valid.tsv": "Q3\tchisel",
}


@pytest.fixture
def data_directory(tmp_path):
    files = {name: f"{HEADER}{row}\t\t\tT1\n" for name, row in QUERY_ROWS.items()}
    files |= {pattern.replace("*", "tools"): TAXONOMY_TSV for pattern in data.TAXONOMY_PATTERNS}
    files["files/shopify-categories.txt"] = "Tools\nTools > Drills\nTools > Jigsaw\n"
    for name, text in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return tmp_path


@pytest.fixture(scope="module")
def teacher_paths():
    return resolve_model_files(train_encoder.TEACHER, device="cuda")


def test_training_data_excludes_queries_by_id_and_label(data_directory, teacher_paths):
    tokenizer = SpanTokenizer(teacher_paths[1], EncoderSettings()).tokenizer
    taxonomy = data.load_training_data(data_directory, teacher_paths[1])[0]
    texts = tokenizer.decode_batch(taxonomy.token_ids[:, data.FULL_TEXT].tolist())
    assert sorted(texts) == ["fretsaw, coping saw", "plane", "tool"]
    assert taxonomy.parents[:, 0].tolist() == [-1, 0, 0]


def test_training_requires_query_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"valid\.tsv"):
        data.read_query_keys(tmp_path)


def test_real_queries_are_removed(shared_directory):
    rows = []
    for directory in ("benchmarks", "releases"):
        for path in shared_directory.glob(f"{directory}/*/*.tsv"):
            if path.stem != "taxonomy":
                lines = path.read_text(encoding="utf-8").split("\n")
                rows += csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    query_ids, query_labels = {r["id"] for r in rows}, {normalize_label(r["label"]) for r in rows}
    query_keys = data.read_query_keys(shared_directory)
    assert len(rows) > 10_000 and query_ids <= query_keys[0]
    # This taxonomy contains queries of the food and WordNet sets.
    original = load(shared_directory / "benchmarks" / "completion-mesh" / "taxonomy.tsv")
    for taxonomy in (original, data.remove_queries(original, *query_keys)):
        names = {normalize_label(n) for c in taxonomy.values() for n in (c.label, *c.synonyms)}
        assert query_labels.isdisjoint(names) == (taxonomy is not original)


def test_contrastive_loss_is_zero_only_when_parents_are_nearest():
    # Concepts 2 and 3 are the anchors, and their parents are 0 and 1.
    concepts, parents = torch.arange(4), torch.tensor([[-1], [-1], [0], [1]])
    batch = Batch(None, None, concepts, parents, torch.zeros(4), concepts[2:], concepts[:0])
    losses = [
        compute_contrastive_loss(torch.eye(2)[rows, None].expand(4, 3, 2), batch)
        for rows in ([0, 1, 0, 1], [0, 1, 1, 0])
    ]
    assert losses[0] < 1e-6 and losses[1] > 1


def test_exported_encoder_matches_student(drinks_taxonomy, teacher_paths, tmp_path):
    weights_path, tokenizer_path = teacher_paths
    teacher = transformers.BertModel.from_pretrained(weights_path.parent)
    student = train_encoder.build_student(teacher)
    (tmp_path / "model.onnx").write_bytes(export_model(student))
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_path.read_bytes())
    tokenizer = SpanTokenizer(tokenizer_path, EncoderSettings())
    token_ids, span_masks, _ = data.tokenize_taxonomy(drinks_taxonomy, tokenizer)
    inputs = [torch.from_numpy(array[:, data.FULL_TEXT]) for array in (token_ids, span_masks)]
    with torch.no_grad():
        expected = train_encoder.encode_spans(
            student, Batch(inputs[0].long(), inputs[1], *[None] * 5)
        )
    texts = [EncoderInput.from_item(concept) for concept in drinks_taxonomy.values()]
    vectors = load_encoder(tmp_path).encode(texts)
    # The training arrays are in depth-first order, so each text is compared with its best match.
    similarities = np.einsum("stk,usk->tu", vectors, expected.numpy()) / len(vectors)
    assert similarities.max(axis=1).min() > 0.99


def test_script_trains_loadable_encoder_on_cpu(data_directory):
    output_directory = data_directory / "encoder"
    train_encoder.main([str(data_directory), str(output_directory), "--steps=2", "--groups=1"])
    texts = [EncoderInput((label,)) for label in ("hand saw", "saw", "lemonade")]
    vectors = load_encoder(output_directory).encode(texts)[0]
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2]
