"""Text to embeddings: checkpoints, their exports, and the ONNX and torch runtimes."""
