"""Split documents into passages that fit the token budget of a model."""
