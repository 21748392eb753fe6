"""Writes a model as an ONNX graph of standard operators."""

import os

# ONNX Runtime would otherwise report to its maker over the network. It reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
