"""Print the report of an ingest, a copy or a check."""

from collections import defaultdict
from typing import TYPE_CHECKING

from qdrant_lir.cli.terminal import format_count, print_message, sanitize_text
from qdrant_lir.records import make_relative_to_cwd

if TYPE_CHECKING:
    from qdrant_lir.ingest.repair import IntegrityReport
    from qdrant_lir.ingest.report import Report

MAX_LISTED = 20  # lines of problems, or paths for each reason to skip


def print_skipped(skipped: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in skipped.items():
        by_reason[reason].append(path)
    for reason, paths in by_reason.items():
        more = f" and {len(paths) - MAX_LISTED:,} more" if paths[MAX_LISTED:] else ""
        print_message(f"Skipped, {reason}: {', '.join(paths[:MAX_LISTED])}{more}")


def print_text_columns(by_path: dict[str, list[str]]) -> None:
    for path, columns in by_path.items():
        print_message(
            f"Searched as text in {path}: {', '.join(columns)}. Choose others with --text-field."
        )


def print_problems(problems: list[str]) -> None:
    for problem in problems[:MAX_LISTED]:
        print_message(f"Error: {problem}")
    if problems[MAX_LISTED:]:
        print_message(f"... and {format_count(len(problems[MAX_LISTED:]), 'more problem')}.")


def print_report(report: Report, seconds: float | None = None) -> None:
    for source, count in report.overwritten.items():
        print_message(
            f"Replaced: {format_count(count, 'document')} of the same id that came from {source}"
        )
    if report.moved:
        print_message(
            f"Moved: {format_count(report.moved, 'document')}, each counted below as removed."
        )
    if report.kept:
        print_message(
            f"Kept: {format_count(report.kept, 'document')} whose files are still there, but were "
            "skipped or not read whole. To remove them, run `qdrant-lir delete --path PATH`."
        )
    counts = {
        "added": report.added,
        "changed": report.changed,
        "with new metadata": report.retagged,
        "unchanged": report.unchanged,
        "removed": report.removed,
    }
    outcome = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "none"
    passages = format_count(report.passages, "passage")
    if report.estimated_bytes is None:
        duration = "" if seconds is None else f" in {seconds:.1f} s"
        print_message(f"Documents: {outcome}. Wrote {passages}{duration}.")
    else:
        cost = (
            f"about {report.estimated_seconds:,.1f} s and {report.estimated_bytes / 2**20:,.1f} MiB"
        )
        print_message(
            f"Dry run. Documents would be: {outcome}. Writing {passages} would take {cost}."
        )


def print_integrity_report(findings: IntegrityReport) -> None:
    for line in _format_integrity_report(findings):
        print(sanitize_text(line))


def _format_integrity_report(found: IntegrityReport) -> list[str]:
    lines = [f"Damaged: {fault}." for fault in found.faults[:MAX_LISTED]]
    if found.faults[MAX_LISTED:]:
        lines.append(f"... and {format_count(len(found.faults[MAX_LISTED:]), 'more file')}.")
    document_count = format_count(found.documents, "document")
    if found.is_sound:
        lines.append(f"The index is sound, with {document_count}.")
    else:
        at_least = "" if found.all_lost_are_named else "at least "
        lines.append(
            f"Affected: {at_least}{format_count(len(found.lost), 'document')} lost, and "
            f"{found.to_encode:,} to encode again from the stored text. "
            f"{'Kept' if found.repaired else 'A repair keeps'} {document_count}."
        )
    if found.leftovers:
        lines.append(
            f"Interrupted writes left {format_count(found.leftovers, 'passage')}, which no search "
            "shows. `qdrant-lir compact` removes such passages."
        )
    lost_by_source = defaultdict(list)
    for entry in found.lost:
        tenant = f" (tenant {entry.tenant})" if entry.tenant else ""
        lost_by_source[
            make_relative_to_cwd(entry.source) or f'the document "{entry.id}"', tenant
        ].append(entry)
    lines += [f"Ingest again: {label}{tenant}" for label, tenant in sorted(lost_by_source)]
    if not found.all_lost_are_named:
        lines.append(
            "The index has no list of what it held. Ingest again everything that it was made "
            "from: unchanged documents are skipped."
        )
    lines += [f"Add again: `qdrant-lir ingest --first-stage {name}`" for name in found.lost_stages]
    if found.set_aside:
        lines.append(f"The damaged index was set aside in {found.set_aside}. Delete it when done.")
    elif found.faults:
        lines.append("Nothing was changed. Run `qdrant-lir check --repair`, or restore a backup.")
    return lines
