"""`--effort thorough`: the default ranker, combined with slower language model predictions."""
