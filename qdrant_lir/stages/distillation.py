"""Train SPLATE's adapter to rank as the same model's MaxSim does."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.encoding.vocabulary import Vocabulary, load_input_embeddings, select_common_words
from qdrant_lir.errors import InputError, ModelError
from qdrant_lir.settings import TrainingSettings
from qdrant_lir.stages import teacher
from qdrant_lir.stages.adapter import Adapter
from qdrant_lir.stages.hidden_states import scale_hidden_states
from qdrant_lir.stages.protocol import Corpus, Text

log = logging.getLogger(__name__)

MAX_PASSAGES, WORD_COUNT = 2000, 8192
EPOCHS, BATCH_SIZE, LEARNING_RATE, MARGIN_WEIGHT = 3, 32, 1e-3, 0.05
SNAPSHOT_STEPS = 125
# The positive is sampled from the teacher's top POSITIVE_POOL_SIZE. Half of the negatives come from
# its top NEGATIVE_POOL_SIZE, and half from the student's, which contain the student's errors.
NEGATIVE_COUNT, POSITIVE_POOL_SIZE, NEGATIVE_POOL_SIZE = 20, 5, 100
# The target is -SLOPE log(rank), down to MAX_RANK. It is independent of the model's score range.
SLOPE, MAX_RANK = 0.7, 300
# Top-k pruning is soft in training, so that a term just below the threshold has a gradient.
SHARPNESS, EXTRA_TERMS = 5, 4
BOUNDARY_TERMS, THRESHOLD_SAMPLES = 20, 3


@dataclass(frozen=True)
class Snapshot:
    """The adapter's cached outputs for the sample, which select each step's terms and passages."""

    adapted: Sequence[Tensor]  # (token count, width) for each passage
    postings: Tensor  # (words, passages): weights after pruning
    boundary_terms: Tensor  # (passages, terms): the terms around the pruning threshold
    gaps: Tensor  # the threshold logit minus the logit of each boundary term


class Student:
    def __init__(
        self, sample: Sequence[Text], encoder: TextEncoder, settings: TrainingSettings
    ) -> None:
        self._settings = settings
        words = select_common_words(encoder, [passage.text for passage in sample], WORD_COUNT)
        self.adapter = Adapter(words, torch.from_numpy(load_input_embeddings(encoder)[words]))
        self._passages = list(map_threaded(_get_state_tensor, sample, settings.workers, 64))
        if self.adapter.embeddings.shape[1] != self._passages[0].shape[1]:
            raise ModelError("This model's embeddings are narrower than its states. Use centroid.")
        self._vocabulary = Vocabulary(encoder, words)
        # Some words have a high logit for every state. The initial bias subtracts a typical one.
        self.adapter.bias.data -= self._compute_max_logits(self._passages[:300]).quantile(
            0.6, dim=0
        )

    def train_adapter(self, queries: Sequence[Text], rankings: Tensor) -> None:
        epochs = (torch.randperm(len(queries)) for _ in range(EPOCHS))
        batches = [batch for order in epochs for batch in torch.split(order, BATCH_SIZE)]
        # Sparse scores have no natural scale, so one is learned. It affects only the loss.
        log_scale = nn.Parameter(torch.zeros(()))
        optimizer = torch.optim.Adam(self.adapter.parameters(), LEARNING_RATE)
        optimizer.add_param_group({"params": [log_scale], "lr": 0.03})
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=len(batches))
        for step, batch in enumerate(batches):
            if step % SNAPSHOT_STEPS == 0:
                log.info("Training on %d queries: %d%%.", len(queries), 100 * step // len(batches))
                snapshot = self._take_snapshot()
            scores, ranks = self._score_candidates(
                [queries[n] for n in batch], rankings[batch], snapshot
            )
            loss = _compute_loss(log_scale.exp() * scores, -SLOPE * ranks.clamp(max=MAX_RANK).log())
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()

    def _score_candidates(
        self, queries: Sequence[Text], rankings: Tensor, snapshot: Snapshot
    ) -> tuple[Tensor, Tensor]:
        """Sample passages for each query. Return the student's scores and the teacher's ranks."""
        terms, weights = self._select_query_terms(list(map(_get_state_tensor, queries)))
        passages = _sample_candidates(
            rankings, (weights[..., None] * snapshot.postings[terms]).sum(dim=1)
        )
        scores = (weights[:, None] * self._compute_passage_weights(passages, terms, snapshot)).sum(
            dim=-1
        )
        return scores, rankings.argsort().gather(1, passages) + 1

    def _compute_max_logits(self, texts: Sequence[Tensor]) -> Tensor:
        """Return (text count, word count) logits of adapted states, without a gradient."""
        states = (text.detach().numpy() for text in texts)
        best, workers = self._vocabulary.compute_max_logits, self._settings.workers
        rows = (
            map_threaded(best, states, workers, 64)
            if len(texts) > BATCH_SIZE
            else map(best, states)
        )
        return torch.from_numpy(np.stack(list(rows))) + self.adapter.bias.detach()

    @torch.no_grad()
    def _take_snapshot(self) -> Snapshot:
        adapted = [self.adapter(states) for states in self._passages]
        logits = self._compute_max_logits(adapted)
        term_count = min(self._settings.passage_terms, logits.shape[1])
        top, terms = logits.topk(min(term_count + BOUNDARY_TERMS, logits.shape[1]))
        postings = torch.zeros_like(logits).scatter(
            1, terms[:, :term_count], top[:, :term_count].relu().log1p()
        )
        boundary_terms = slice(max(0, term_count - BOUNDARY_TERMS), None)
        return Snapshot(
            adapted,
            postings.T.contiguous(),
            terms[:, boundary_terms],
            top[:, term_count - 1 : term_count] - top[:, boundary_terms],
        )

    def _select_query_terms(self, queries: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return each query's terms and their weights, both (query count, term count)."""
        adapter = self.adapter
        term_count = min(self._settings.query_terms, len(adapter.words) - EXTRA_TERMS)
        adapted = torch.split(adapter(torch.cat(list(queries))), list(map(len, queries)))
        terms = self._compute_max_logits(adapted).topk(term_count + EXTRA_TERMS).indices
        logits = [
            a @ adapter.embeddings[row_terms].T for a, row_terms in zip(adapted, terms, strict=True)
        ]
        best = pad_sequence(logits, padding_value=-torch.inf).amax(dim=0)
        weights = (best + adapter.bias[terms]).relu().log1p()
        threshold = weights[:, term_count - 1 : term_count + 1].mean(dim=1, keepdim=True)
        return terms, weights * torch.sigmoid(4 * SHARPNESS * (weights - threshold))

    def _compute_passage_weights(
        self, passages: Tensor, terms: Tensor, snapshot: Snapshot
    ) -> Tensor:
        """Return each passage's weights for its query's terms, as (queries, passages, terms).

        The boundary terms give a threshold that has a gradient. With a constant threshold, the
        adapter would learn to raise every logit.
        """
        sampled = torch.randint(
            snapshot.boundary_terms.shape[1], (*passages.shape, THRESHOLD_SAMPLES)
        )
        boundary_terms, gaps = (
            t[passages[..., None], sampled] for t in (snapshot.boundary_terms, snapshot.gaps)
        )
        scored_terms = torch.cat(
            [terms[:, None].expand(-1, passages.shape[1], -1), boundary_terms], dim=-1
        )
        # Only the token that gives a term its largest logit has a gradient.
        max_states = [
            self._passages[p][
                (self.adapter.embeddings[row_terms] @ snapshot.adapted[p].T).argmax(dim=1)
            ]
            for p, row_terms in zip(
                passages.flatten().tolist(), scored_terms.flatten(0, 1), strict=True
            )
        ]
        logits = self.adapter.compute_logits(
            torch.stack(max_states).view(*scored_terms.shape, -1), scored_terms
        )
        term_logits, thresholds = (
            logits[..., :-THRESHOLD_SAMPLES],
            logits[..., -THRESHOLD_SAMPLES:] + gaps,
        )
        gate = torch.sigmoid(SHARPNESS * (term_logits - thresholds.mean(dim=-1, keepdim=True)))
        return functional.softplus(term_logits, SHARPNESS).log1p() * gate


def distill_adapter(
    corpus: Corpus, encoder: TextEncoder, settings: TrainingSettings
) -> StageArtifacts:
    sample = list(islice(corpus.passages(), MAX_PASSAGES))
    if len(sample) <= NEGATIVE_COUNT:
        raise InputError(
            f"Training splate needs {NEGATIVE_COUNT + 1} passages, and the index has "
            f"{len(sample)}. Ingest more, or load an adapter with --adapter."
        )
    queries = list(map(corpus.query, teacher.generate_queries(sample, settings)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        student = Student(sample, encoder, settings)
        rankings = torch.from_numpy(teacher.rank_passages(queries, sample, settings.workers))
        student.train_adapter(queries, rankings)
    return student.adapter.to_artifacts()


def _get_state_tensor(text: Text) -> Tensor:
    return torch.from_numpy(scale_hidden_states(text))


def _sample_candidates(rankings: Tensor, student: Tensor) -> Tensor:
    """Return a positive passage and NEGATIVE_COUNT hard negatives for each query."""
    pool, half = rankings[:, :NEGATIVE_POOL_SIZE], NEGATIVE_COUNT // 2
    positive = torch.randint(POSITIVE_POOL_SIZE, (len(pool), 1))
    sampling_weights = (
        (1 / torch.arange(1, pool.shape[1] + 1)).expand_as(pool).scatter(1, positive, 0)
    )
    teacher_samples = pool.gather(
        1, torch.cat([positive, torch.multinomial(sampling_weights, half)], dim=1)
    )
    student_scores = student.detach() + 1e-4 * torch.rand_like(student)  # Many tie at 0.
    mined = (
        student_scores.scatter(1, teacher_samples, -1)
        .topk(min(NEGATIVE_POOL_SIZE, student_scores.shape[1] - half - 1))
        .indices
    )
    return torch.cat([teacher_samples, mined[:, torch.randperm(mined.shape[1])[:half]]], dim=1)


def _compute_loss(student: Tensor, target: Tensor) -> Tensor:
    margin = functional.mse_loss(student[:, :1] - student[:, 1:], target[:, :1] - target[:, 1:])
    divergence = functional.kl_div(
        student.log_softmax(-1), target.softmax(-1), reduction="batchmean"
    )
    return divergence + MARGIN_WEIGHT * margin
