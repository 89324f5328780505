"""The data, losses and ONNX export of `training.train_encoder`."""
