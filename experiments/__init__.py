"""Measurements of the product. Each module is a command: `python -m experiments.<name>`."""

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
COLBERT = "colbert-ir/colbertv2.0"
