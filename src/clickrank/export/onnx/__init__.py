"""Writes a model as an ONNX graph of standard operators."""
