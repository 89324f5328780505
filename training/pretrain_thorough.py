"""Train the pretrained network of the language model rankers in thorough effort.

    python -m training.pretrain_thorough DATA

Run it after training.pretrain, and after any change to the language model's prompts. It overwrites
src/taxograft/methods/thorough/prior.safetensors.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from taxograft.encoders import EncoderInput, load_encoder
from taxograft.methods import MethodResources
from taxograft.methods.ranker.index import build_taxonomy_index
from taxograft.methods.ranker.network import TrainingExamples
from taxograft.methods.ranker.serialization import (
    PARENT_NETWORK,
    deserialize_networks,
    serialize_networks,
)
from taxograft.methods.ranker.training import (
    build_training_examples,
    select_eligible_indices,
    shuffle_by_hash,
)
from taxograft.methods.thorough import prompts
from taxograft.methods.thorough.encoder import HiddenStateEncoder, WhitenedStateEncoder
from taxograft.methods.thorough.language_model import LARGE_MODEL, SMALL_MODEL
from taxograft.utils.cache import Cache
from training.datasets.corpus import load_corpus, sample_branches
from training.pretrain import RANKER_WEIGHTS_PATH

THOROUGH_WEIGHTS_PATH = RANKER_WEIGHTS_PATH.parents[1] / "thorough" / RANKER_WEIGHTS_PATH.name

# The language model for each prompt format. Inference is slow, so only part of the corpus is used,
# and its largest taxonomy is encoded without definitions.
MODEL_INDICES_BY_SET = {
    "wn18rr-verb": {"text": SMALL_MODEL},
    "wn18rr-instance": {"text": SMALL_MODEL},
    "completion-mesh": {"text": SMALL_MODEL},
    "dev-uat": {"text": LARGE_MODEL, "label": LARGE_MODEL},
    "wn18rr-noun": {"text": SMALL_MODEL},
}
NAMES_ONLY_SET = "wn18rr-noun"

MAX_TAXONOMY_EXAMPLES = 2400
BRANCH_COUNT, MAX_BRANCH_EXAMPLES = 12, 100
STEP_COUNT, BATCH_SIZE, LEARNING_RATE, REGULARIZATION_STRENGTH = 1200, 48, 3e-3, 0.5


def build_hidden_state_examples(taxonomy, intact_ids, model_indices, resources, rng, feature_names):
    """Yield examples from `taxonomy` and its branches for each prompt format in `model_indices`."""
    for prompt_format, model_index in model_indices.items():
        base_encoder = HiddenStateEncoder.from_taxonomy(taxonomy, prompt_format, model_index)
        base_resources = replace(resources, encoder=base_encoder)
        allowed_ids = intact_ids - prompts.get_example_ids(taxonomy, [prompt_format])
        subsets = [(taxonomy, MAX_TAXONOMY_EXAMPLES)]
        subsets += [(b, MAX_BRANCH_EXAMPLES) for b in sample_branches(taxonomy, BRANCH_COUNT, rng)]
        for subset, max_examples in subsets:
            eligible_indices = select_eligible_indices(subset, allowed_ids)
            query_nodes = shuffle_by_hash(subset, eligible_indices, 0)[:max_examples]
            if not len(query_nodes):
                continue
            texts = [EncoderInput.from_item(concept) for concept in subset.sorted_concepts]
            encoder = WhitenedStateEncoder.fit(base_encoder, base_resources.encode_texts(texts))
            whitened_resources = replace(resources, encoder=encoder)
            index = build_taxonomy_index(subset, whitened_resources)
            yield build_training_examples(
                subset, index, whitened_resources, query_nodes, feature_names
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory that contains benchmarks and files")
    arguments = parser.parse_args()
    resources, rng = MethodResources(load_encoder(), Cache()), np.random.default_rng(0)
    ranker_networks = deserialize_networks(safetensors.numpy.load_file(RANKER_WEIGHTS_PATH))
    initial_network = ranker_networks[PARENT_NETWORK]
    example_sets = []
    for name, (taxonomy, intact_ids) in load_corpus(arguments.data, MODEL_INDICES_BY_SET):
        example_sets += build_hidden_state_examples(
            taxonomy.strip_definitions() if name == NAMES_ONLY_SET else taxonomy,
            intact_ids,
            MODEL_INDICES_BY_SET[name],
            resources,
            rng,
            initial_network.feature_names,
        )
        print(f"Encoded {name}.", flush=True)
    examples = TrainingExamples(*map(np.concatenate, zip(*example_sets, strict=True)))
    network = initial_network.train_copy(
        examples, STEP_COUNT, LEARNING_RATE, REGULARIZATION_STRENGTH, rng, batch_size=BATCH_SIZE
    )
    tensors = serialize_networks({PARENT_NETWORK: network})
    THOROUGH_WEIGHTS_PATH.write_bytes(safetensors.numpy.save(tensors))


if __name__ == "__main__":
    main()
