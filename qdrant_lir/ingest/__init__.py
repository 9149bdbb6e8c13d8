"""What changed, and writing it safely."""
