"""What a rebuild must make of two histories."""

from tests.support.model.expected import Expected


def adopt_merge(observed, pending, histories, base, may_be_lost):
    """Check that the catalog has kept what each of the `histories` put, and return it as the new state.

    `base` is the last state that the histories share. The model does not predict labels, the numbers of
    versions or which deletions stay pending, so it takes those from the catalog.
    """
    for history in histories:
        for uid, theirs in history.shown().items():
            before = base.holdings.get(uid)
            for number, files in theirs.versions.items():
                if before is None or number not in before.versions:
                    _require_version(observed, theirs, files, may_be_lost)
    merged = Expected(observed)
    for number in pending:
        having = [history for history in histories if number in history.deletions]
        # One history may have purged a deletion that is older than both.
        is_shared = len(having) == len(histories) or (having and number in base.deletions)
        assert is_shared, "a one-sided deletion is pending"
        deletion = merged.deletions[number] = having[0].deletions[number]
        merged.holdings.setdefault(deletion.uid, having[0].holdings[deletion.uid])
    return merged


def _require_version(observed, holding, files, may_be_lost):
    wanted = {pair for pair in files.items() if pair[1] not in may_be_lost}
    places = [seen for seen in observed.values() if seen.label.partition("-")[0] == holding.tree]
    is_kept = any(wanted <= shown.items() for seen in places for shown in seen.versions.values())
    assert is_kept, f"the merge dropped files that one history put to '{holding.label}'"
