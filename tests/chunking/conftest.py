import pytest

from qdrant_lir.chunking.budget import TokenBudget


@pytest.fixture(scope="session")
def budget(encoder):
    return TokenBudget(encoder.tokenizer, encoder.token_budget, is_enforced=True)
