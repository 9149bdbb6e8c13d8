"""Test whether any passage matches a filter, with as few round trips as possible.

Planning a search needs many such tests, whose results rarely change. A match is cached. An absence
is assumed, and then verified by a request in the same batch as the search itself.
"""

from qdrant_lir.collection.collection import Collection
from qdrant_lir.stores.query import QueryPlan
from qdrant_lir.stores.types import Filter, Or

MAX_CACHED_MATCHES = 4096


class Prober:
    def __init__(self, collection: Collection, *, speculate: bool = False) -> None:
        """Create a prober. Unless `speculate` is set, it reads every result from the store."""
        self.collection, self.is_speculative = collection, speculate
        self.unchecked_phrases: list[str] = []  # that each candidate is assumed to contain
        self._assumed_absent: list[Filter] = []

    def has_match(self, filter: Filter) -> bool:
        """Return whether a passage matches. False is never stale, so it may justify an error."""
        matches, key = self.collection.cache.matches, self._get_cache_key(filter)
        if self.is_speculative and key in matches:
            return True
        if len(matches) > MAX_CACHED_MATCHES:
            matches.clear()
        has_match = self.collection.has_any(filter)
        (matches.add if has_match else matches.discard)(key)
        return has_match

    def may_match(self, filter: Filter) -> bool:
        """Return whether a passage matches. A speculative prober assumes False unless cached."""
        if not self.is_speculative or self._get_cache_key(filter) in self.collection.cache.matches:
            return self.has_match(filter)
        self.assume_absent(filter)
        return False

    def assume_absent(self, filter: Filter) -> None:
        self._assumed_absent.append(filter)

    def pop_verification(self) -> list[QueryPlan]:
        """Return the plans, if any, that find a point only if an assumption is wrong."""
        filters, self._assumed_absent = self._assumed_absent, []
        return [QueryPlan(None, 1, filter=(Or(filters),))] if filters else []

    def _get_cache_key(self, filter: Filter) -> str:
        return repr((self.collection.tenant, filter))


class WrongAssumptionError(Exception):
    """A speculative search must be planned again without assumptions."""
