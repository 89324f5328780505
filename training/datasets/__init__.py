"""Training data for the pretrained networks."""
