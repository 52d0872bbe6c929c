"""A site's own validator. Shell scripts play its part."""

import re
import tomllib
from pathlib import Path

import psutil
import pytest

from longhold.config.load import load_configuration
from longhold.errors import SettingsError
from tests.support.format_samples import pdf, picture, saved
from tests.support.waiting import wait_for

GUIDE = Path(__file__).parents[2] / "docs/guides/file-formats.md"
FILES = {"a b; $(c).png": saved(picture(), "PNG"), "other.pdf": pdf()}


def documented(name):
    (block,) = re.findall(rf"```toml\n(\[formats\.validators\.{name}\].*?)```", GUIDE.read_text(), re.DOTALL)
    return tomllib.loads(block)["formats"]["validators"][name]


@pytest.fixture
def validate(examine):
    def validate(name, script, timeout_seconds=120, **changes):
        validator = documented(name) | {"puids": ["fmt/11"], "command": ["sh", "-c", script, "sh", "{file}"]}
        validator |= {"version_command": ["printf", r"\nChecker 1.2\nmore"], **changes}
        return examine(FILES, open=[], validators={name: validator}, timeout_seconds=timeout_seconds)

    return validate


@pytest.mark.parametrize(
    ("name", "script", "code", "outcome"),
    [
        ("jhove", "echo '  Status: Well-Formed and valid'", None, "success"),
        ("jhove", "echo '  Status: Well-Formed, but not valid'", "invalid-file", "warning"),
        (
            "jhove",
            "echo 'Status: Not well-formed'; echo 'Status: Well-Formed and valid'",
            "invalid-file",
            "warning",
        ),
        ("jhove", "echo '  Status: Unknown'", "format-not-checked", "not checked"),
        ("jhove", "echo 'Status: Well-Formed and valid'; exit 1", "format-not-checked", "not checked"),
        ("jhove", "head -c 3000000 /dev/zero", "format-not-checked", "not checked"),
        ("verapdf", 'echo PASS "$1"', None, "success"),
        ("verapdf", 'echo FAIL "$1"; exit 1', "invalid-file", "warning"),
        ("verapdf", "exit 8", "format-not-checked", "not checked"),
        ("verapdf", "echo 'Could not find the main class' >&2; exit 1", "format-not-checked", "not checked"),
        ("verapdf", "kill -9 $$", "format-not-checked", "not checked"),
    ],
)
def test_the_documented_settings_read_the_verdict(validate, name, script, code, outcome):
    results = validate(name, script)
    assert [finding.code for finding in results.findings] == ([code] if code else [])
    assert results.events[1].outcome == outcome
    assert results.events[1].detail.startswith(f"gave 1 file to the validator '{name}' (Checker 1.2): 1 ")


@pytest.mark.parametrize(
    ("exit_code", "codes"), [(0, []), (1, ["invalid-file"]), (2, ["format-not-checked"])]
)
def test_an_exit_code_can_be_the_verdict(validate, exit_code, codes):
    results = validate("jhove", f"exit {exit_code}", kind="exit-code", valid=[0], invalid=[1])
    assert [finding.code for finding in results.findings] == codes


@pytest.mark.parametrize("arguments", [["{file}"], []])
def test_the_validator_gets_a_copy_and_no_secrets(validate, tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("LONGHOLD_MAIL_PASSWORD", "secret")
    script = 'cp "$2" "$1"; echo "${2##*/} $LONGHOLD_MAIL_PASSWORD"'
    results = validate("jhove", "", command=["sh", "-c", script, "sh", str(tmp_path / "$HOME *"), *arguments])
    assert (tmp_path / "$HOME *").read_bytes() == FILES["a b; $(c).png"]
    assert results.findings[0].found == "exit code 0: 0.png"


def test_a_missing_validator_leaves_the_file_not_checked(validate, tmp_path):
    missing = [str(tmp_path / "missing")]
    results = validate("jhove", "", command=missing, version_command=missing)
    (finding,) = results.findings
    assert (finding.code, finding.found) == ("format-not-checked", "No such file or directory")
    assert results.events[1].detail.endswith("(version not known): 1 not checked")


def test_a_validator_that_takes_too_long_is_ended_with_its_children(validate, tmp_path):
    def has_ended():
        try:
            return psutil.Process(int(pid.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    pid = tmp_path / "pid"
    (finding,) = validate("jhove", f"sleep 999 & echo $! > {pid}; wait", timeout_seconds=1).findings
    assert "the validator took too long" in finding.reason
    wait_for(has_ended)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('puids = ["fmt/11"]\ncommand = ["jhove"]', r"jhove\.kind: this setting is missing"),
        (
            'kind = "output"\npuids = ["fmt/11"]\ncommand = ["jhove"]',
            r"jhove\.valid: this setting is required",
        ),
        ('kind = "output"\ncommand = "jhove {file}"', r"jhove\.command: expected a non-empty list"),
        ('kind = "output"\npuids = ["PDF"]', "a PRONOM id"),
    ],
)
def test_wrong_settings_are_named(tmp_path, lines, message):
    with pytest.raises(SettingsError, match=message):
        load_configuration(tmp_path, environ={}, draft=f"[formats.validators.jhove]\n{lines}")
