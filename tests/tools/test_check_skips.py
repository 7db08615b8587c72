"""A test that lacks an input fails the run in CI, whichever framework reports it."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools" / "check_skips.py"
# How each framework words a skip's message. The file's name must not excuse it.
MESSAGES = {"gtest": "tests/GPU/a_test.cc:7&#x0A;{}&#x0A;", "pytest": "{}"}


def check(folder, **variables):
    line = [sys.executable, SCRIPT, folder]
    return subprocess.run(line, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("framework", MESSAGES)
@pytest.mark.parametrize(
    ("reason", "excused"),
    [
        ("There is no second GPU", True),
        ("$LOCKSTEP_TEST_DATA has no tensor_cores/", True),
        ("LOCKSTEP_TEST_DATA has no chat_templates", False),
        ("LOCKSTEP_TEST_MODEL is not set", False),
    ],
)
def test_only_what_cannot_be_installed_excuses_a_skip(tmp_path, framework, reason, excused):
    skipped = f'<skipped message="{MESSAGES[framework].format(reason)}"/>'
    (tmp_path / "report.xml").write_text(
        f'<testsuite><testcase classname="A" name="B">{skipped}</testcase></testsuite>'
    )
    at_home = check(tmp_path)
    assert (at_home.returncode, at_home.stdout) == (0, f"Skipped A.B: {reason}\n")
    assert (check(tmp_path, CI="true").returncode == 0) == excused


def test_a_run_without_reports_fails(tmp_path):
    assert "no test reports" in check(tmp_path).stderr
