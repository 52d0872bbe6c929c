from longhold.cli.findings import print_all, print_some
from longhold.model import Finding


def failed(path, reason="it broke"):
    return Finding("failed", "unreadable", path, reason)


def test_many_equal_findings_share_a_line_and_status_lists_each(longhold, tree):
    missing = [tree.parent / f"missing-{number:02}" for number in range(50)]
    lines = longhold("put", tree, *missing, "--label", "x", code=3).err.splitlines()
    assert lines[0] == f"failed: 50 paths, such as {missing[0]}: no such file or directory"
    assert lines[1:] == ["To see the full list, run `longhold status 1`."]
    status = longhold("status", 1).out
    assert [path for path in missing if f"{path}" not in status] == []
    assert status.count("no such file") == 1


def test_a_few_equal_findings_keep_their_own_lines_and_each_reason_keeps_its_place():
    lines = []
    findings = [failed(b"a"), *[failed(None, "down")] * 4, failed(b"b"), failed(b"\xff", "other")]
    print_all(lines.append, findings)
    assert lines == [
        "failed: a: it broke",
        "failed: b: it broke",
        "failed: down (4 times)",
        r"failed: \xff: other",
    ]


def test_many_different_findings_are_cut_short_with_a_count():
    lines = []
    print_some(lines.append, (failed(b"a", f"reason {number}") for number in range(100)), "look there")
    assert (len(lines), lines[-1]) == (21, "... and 80 more. To see the full list, look there.")
