import subprocess
import sys
from pathlib import Path

from tests.support import packages, trees

# Half of the ids exist, so that the run gets past the 404s.
SETTINGS = """
[dictionaries.ids]
values = [1, 2, 3, 4, 5]
[parameters]
"path.id" = { dictionary = "ids", probability = 0.5 }
"body.holding" = { dictionary = "ids", probability = 0.5 }
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_a_seeded_run_finds_no_server_error_and_no_answer_that_is_not_described(site):
    # With no roots, no made-up path is ever touched.
    ada = site.start(files__roots=[], logging__level="warning").account("ada", "admin")
    site.archive.put(trees.build(site.root / "tree", trees.SAMPLE))
    ada.deposit(packages.write("sip.zip", packages.uof()))
    ada.run(f"/assets/{ada.all('/assets')[0]['id']}/dips")
    Path("schemathesis.toml").write_text(SETTINGS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/api/v1/openapi.json"]
    command += ["--url", site.url, "--header", f"Authorization: Bearer {ada.token}", "--checks", CHECKS]
    command += ["--seed", "7", "--max-examples", "4", "--phases", "examples,coverage,fuzzing", "--no-shrink"]
    command += ["--generation-database", "none", "--suppress-health-check", "all", "--max-redirects", "0"]
    # These routes would lock the run out, or make it wait.
    for name in ("revoke_token", "remove_user", "change_user", "pause"):
        command += ["--exclude-operation-id", name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
    assert ada.get("/me")["permissions"] == ["admin"]
