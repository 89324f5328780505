"""Convert a thorough model's state from an earlier model format."""

from taxograft.methods.arrays import encode_json
from taxograft.methods.base import MethodState
from taxograft.methods.ranker import serialization
from taxograft.methods.thorough.ensemble import merge_states, split_state

# Format 1 did not store the reranker's weights, which were these constants.
_FORMAT_1_RERANKER_WEIGHTS = {
    "first word": (0.11, 0.06),
    "last word": (0.07, 0.03),
    "likeliest name": (0.11, 0.04),
    "parent's last word": (0.04, 0.01),
    "first word, for any term": (0.04, -0.01),
    "last word, for any term": (-0.01, 0.0),
    "likeliest name, for any term": (-0.08, 0.03),
    "parent's last word, for any term": (-0.08, -0.06),
    "first word is in the term": (-0.36, -0.23),
    "none of these": (0.09, -0.54),
    "the ranking so far": (0.91, 0.96),
}


def migrate_format_1(state: MethodState) -> MethodState:
    ranker_states = {
        prefix: serialization.migrate_format_1(tensors)
        for prefix, tensors in split_state(state, ["text", "label"]).items()
    }
    migrated = {**serialization.migrate_format_1(state), **merge_states(ranker_states)}
    if "guess/size" in state:
        migrated["guess/weights"] = encode_json(_FORMAT_1_RERANKER_WEIGHTS)
    return migrated
