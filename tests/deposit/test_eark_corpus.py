"""The DILCIS Board's test packages. Each verdict is about one requirement."""

import csv
import posixpath
from collections import defaultdict

from tests.support.eark import findings
from tests.support.packages import read

CORPUS = "eark/conformance.tar.xz"
# docs/e-ark.md gives the reasons for both lists.
NOT_NAMED = {"IP_18000_CSIP26_3", "mets-xml_metsHdr_LASTMODDATE_in_future"}
VALID_BUT_REFUSED = {
    "CSIP114": {"CSIP13"},
    "CSIP20": {"CSIP80", "CSIP82"},
    "CSIPSTR9": {"CSIP2", "CSIP80", "CSIP82"},
}


def test_the_findings_agree_with_the_verdicts(corpora):
    members = {posixpath.normpath(name): data for name, data in read(corpora / CORPUS).items()}
    verdicts = list(csv.DictReader(members.pop("verdicts.tsv").decode().splitlines(), delimiter="\t"))
    packages = defaultdict(dict)
    for name, data in members.items():
        *package, path = name.split("/", 4)
        packages["/".join(package)][path] = data
    not_named, refused = set(), defaultdict(set)
    for row in verdicts:
        found = findings(packages[row["package"]])
        failed = {finding.requirement for finding in found if finding.severity == "failed"}
        if row["verdict"] == "valid":
            assert row["requirement"] not in {finding.requirement for finding in found}, row["package"]
            if failed:
                refused[row["requirement"]] |= failed
        elif row["level"] == "ERROR" and row["requirement"] not in failed:
            not_named.add(row["package"].rpartition("/")[2])
    assert len(verdicts) == 206
    assert not_named == NOT_NAMED
    assert refused == VALID_BUT_REFUSED
