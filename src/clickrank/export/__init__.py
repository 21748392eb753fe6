"""Writes a model as a SQL query or an ONNX graph, for systems that do not run clickrank."""
