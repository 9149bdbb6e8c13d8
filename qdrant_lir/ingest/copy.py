"""Copy one index to another: its vectors where they are compatible, and otherwise its text."""

from functools import partial

from qdrant_lir.collection import stage_artifacts, versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents, iter_states, list_tenants
from qdrant_lir.collection.payload import Version
from qdrant_lir.errors import UsageError
from qdrant_lir.ingest.changes import ChangeFinder
from qdrant_lir.ingest.report import Progress, Report
from qdrant_lir.ingest.stages import add_stage
from qdrant_lir.ingest.sync import MAX_UNCONFIRMED_REMOVALS, format_refusal
from qdrant_lir.ingest.writer import Writer
from qdrant_lir.settings import TrainingSettings
from qdrant_lir.stages.vectorizer import Vectorizer


def copy_documents(
    source: Collection,
    target: Collection,
    vectorizer: Vectorizer,
    *,
    sync: bool,
    yes: bool,
    progress: Progress,
) -> Report:
    """Copy with the target's `vectorizer`. A tenant keeps its name unless `target` names one."""
    report = Report()
    tenants = list_tenants(source) if source.all_tenants else {source.tenant}
    if target.tenant and source.all_tenants and tenants - {None}:
        raise UsageError("This index has tenants, which cannot be merged. Copy one at a time.")
    scope = target.select_tenant(target.tenant or source.tenant)
    if not scope.tenant:
        scope = target.select_all_tenants()
    target_keys = {state.version.key for state in iter_states(scope)} if sync else set()
    keys_to_remove = set(target_keys)
    are_vectors_compatible = source.manifest.has_vectors_of(target.manifest) and all(
        stage_artifacts.have_equal_artifacts(source, target, stage)
        for stage in target.trained_stages
    )
    for tenant in sorted(tenants, key=str):
        source_view = source.select_tenant(tenant)
        target_view = target.select_tenant(target.tenant or tenant)
        find_reuse_key = partial(_get_key, source_view) if are_vectors_compatible else None
        documents = (stored.to_document() for stored in iter_complete_documents(source_view))
        changes = ChangeFinder(target_view, report, None, find_reuse_key).find_changes(documents)
        Writer(target_view, vectorizer, report, progress).write_changes(changes, source_view)
        if sync:  # An incomplete document was not copied, but it still exists in the source.
            keys_to_remove -= {_get_key(target_view, s.version) for s in iter_states(source_view)}
    if len(target_keys) > MAX_UNCONFIRMED_REMOVALS and keys_to_remove == target_keys and not yes:
        cause = f"{source.store.name} has none of the copy's documents"
        report.problems.append(format_refusal(cause, len(keys_to_remove)))
    else:
        report.removed = versions.remove_keys(scope, keys_to_remove)
    target.store.optimize_segments()
    return report


def copy_stages(source: Collection, vectorizer: Vectorizer, settings: TrainingSettings) -> None:
    """Add the trained stages of `source` to the target. Retrain them if its vectors differ."""
    target = vectorizer.collection
    is_compatible = source.manifest.has_vectors_of(target.manifest)
    for name in source.trained_stages:
        if name not in target.trained_stages:
            artifacts = stage_artifacts.read_artifacts(source, name) if is_compatible else None
            add_stage(vectorizer, name, settings, artifacts)


def _get_key(view: Collection, version: Version) -> str:
    return view.get_key(version.id)
