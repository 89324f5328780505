"""Scripts that train the pretrained networks of the package."""
