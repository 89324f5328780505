"""The distillation and contrastive losses. Vectors have shape (texts, spans, dimensions)."""

import torch

from taxograft.encoders import FULL_SPAN, NAME_SPAN, OPENING_SPAN

# The pairs of (term's span, concept's span) that the ranker compares.
PARENT_VIEWS = [(FULL_SPAN, FULL_SPAN), (NAME_SPAN, NAME_SPAN), (OPENING_SPAN, NAME_SPAN)]
SIBLING_VIEWS = [(FULL_SPAN, FULL_SPAN), (OPENING_SPAN, OPENING_SPAN)]
SYNONYM_VIEWS = [(NAME_SPAN, NAME_SPAN)]
LOGIT_SCALE, MASKED_LOGIT = 20, -1e4


def compute_distillation_loss(vectors, teacher_vectors):
    return 1 - torch.linalg.vecdot(vectors, teacher_vectors).mean()


def compute_contrastive_loss(vectors, batch):
    """Make each anchor retrieve its parents and siblings, and each synonym its concept."""
    candidate_count, anchors, targets = len(batch.concepts), batch.anchors, batch.synonym_targets
    candidates = vectors[:candidate_count]
    synonyms = vectors[candidate_count : candidate_count + len(targets)]
    is_same = batch.concepts[:, None] == batch.concepts
    # Taxonomies overlap, so a concept of another taxonomy may be a correct answer.
    is_comparable = batch.taxonomies[:, None] == batch.taxonomies
    is_parent = (batch.parents[anchors, :, None] == batch.concepts).any(dim=1)
    is_sibling = (batch.parents[anchors, :, None] == batch.parents[:, 0]).any(dim=1)
    is_sibling &= (batch.parents[:, 0] >= 0) & ~is_same[anchors]
    is_unrelated = is_comparable[anchors] & ~(is_same[anchors] | is_parent | is_sibling)
    tasks = [
        (vectors[anchors], PARENT_VIEWS, is_parent, is_unrelated),
        (vectors[anchors], SIBLING_VIEWS, is_sibling, is_unrelated),
        (synonyms, SYNONYM_VIEWS, is_same[targets], is_comparable[targets]),
    ]
    losses = [
        _compute_retrieval_loss(queries[:, query_span] @ candidates[:, span].T, positive, negative)
        for queries, views, positive, negative in tasks
        for query_span, span in views
    ]
    return torch.stack(losses).mean()


def _compute_retrieval_loss(similarities, is_positive, is_negative):
    """Return the mean negative log of the positives' total probability, in rows that have any."""
    logits, has_positive = LOGIT_SCALE * similarities, is_positive.any(dim=1)
    total = logits.masked_fill(~(is_positive | is_negative), MASKED_LOGIT).logsumexp(dim=1)
    positive = logits.masked_fill(~is_positive, MASKED_LOGIT).logsumexp(dim=1)
    return ((total - positive) * has_positive).sum() / has_positive.sum().clamp(min=1)
