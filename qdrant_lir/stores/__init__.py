"""The stores: Qdrant's embedded engine and `qdrant-client`, behind one protocol."""
