"""Generated texts that a projection is fitted on, so that it does not depend on the corpus."""

import random

from tokenizers import Tokenizer

TEXT_COUNT, WORDS_PER_TEXT, FUNCTION_WORD_SHARE = 160, 48, 0.3
_FUNCTION_WORDS = "the of and in to a is for with that on as by , , . . was are from this not"


def generate_sample_texts(tokenizer: Tokenizer) -> list[str]:
    """Return texts of random words from the vocabulary, which covers the model's languages."""
    rng, vocabulary_size = random.Random(0), tokenizer.get_vocab_size()
    ids = [[rng.randrange(vocabulary_size)] for _ in range(3 * TEXT_COUNT * WORDS_PER_TEXT)]
    function_words = _FUNCTION_WORDS.split()
    words = [word for word in map(str.strip, tokenizer.decode_batch(ids)) if word.isalnum()]
    return [
        " ".join(
            rng.choice(function_words if rng.random() < FUNCTION_WORD_SHARE or not words else words)
            for _ in range(WORDS_PER_TEXT)
        )
        for _ in range(TEXT_COUNT)
    ]
