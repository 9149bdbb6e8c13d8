"""A collection behind `qdrant-client`: on a server, in Qdrant Cloud, or in its local mode."""
