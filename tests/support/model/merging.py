"""What a rebuild must make of two histories."""


def adopt_merge(observed, base, first, other, may_be_lost):
    """Check that the catalog shows the puts of the `other` history, and add them to the `first`.

    `base` is the last state that both histories share. The model does not predict the numbers of the added
    versions, or which files they carry over, so it takes those from the catalog. The caller's usual
    comparison then checks that the first history has stayed as it was.
    """
    taken = {holding.label for holding in first.shown().values()}
    added = {uid: seen for uid, seen in observed.items() if uid not in first.shown()}
    for uid, theirs in other.holdings.items():
        before = base.holdings.get(uid)
        if before and not theirs.puts > before.puts:
            continue
        new_files = theirs.files() - (before.files() if before else set())
        new_files = {pair for pair in new_files if pair[1] not in may_be_lost and not theirs.is_deleted}
        mine = first.shown().get(uid)
        if mine and uid in observed and observed[uid].versions.keys() - mine.versions.keys():
            assert mine.puts == before.puts, f"both histories changed '{mine.label}', and they were mixed"
            seen = observed[uid]
            mine.versions = seen.versions | mine.versions
            mine.has_gaps |= theirs.has_gaps
            mine.puts += 1
            mine.tags = seen.tags if seen.tags == theirs.tags else mine.tags
            places = [seen]
        else:
            keeps_label = not before and theirs.label not in taken and not theirs.is_deleted
            places = [seen for seen in added.values() if _may_stand_for(seen, theirs, keeps_label)]
        found = {pair for seen in places for pair in seen.files()}
        assert new_files <= found, f"the merge dropped files that the other history put to '{theirs.label}'"
    for uid, seen in added.items():
        assert uid not in first.holdings, f"the merge undid the first history's deletion of '{seen.label}'"
        first.holdings[uid] = seen


def _may_stand_for(seen, theirs, keeps_label):
    if keeps_label:
        return seen.label == theirs.label
    return seen.label == theirs.label or (seen.label.startswith(theirs.label) and "recovered" in seen.label)
