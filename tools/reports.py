"""Replays five failures that were reported against vLLM, and prints what held.

Each is a module of tests. Its first line names the report, and a test's says what it checks.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


class Printer:
    """A plug-in for pytest that prints a line for each test, once all of its cases have run."""

    def __init__(self) -> None:
        self.tests: dict[str, tuple[str, str]] = {}  # The report and the claim, by the case's id.
        self.remaining: Counter[tuple[str, str]] = Counter()
        self.outcomes: list[str] = []
        self.heading = ""
        self.failures: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.failures.append(report.longreprtext)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            assert isinstance(item, pytest.Function)
            test = first_line(item.module.__doc__), first_line(item.function.__doc__)
            self.tests[item.nodeid] = test
            self.remaining[test] += 1

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failures.append(f"{report.nodeid}\n{report.longreprtext}")
        if report.when == "call" or not report.passed:
            self.outcomes.append(report.outcome)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        heading, claim = test = self.tests[nodeid]
        self.remaining[test] -= 1
        if self.remaining[test] > 0:
            return
        if heading != self.heading:
            self.heading = heading
            print(f"\n{heading}")
        outcomes, self.outcomes = self.outcomes, []
        verdict = "FAIL" if "failed" in outcomes else "skip" if "skipped" in outcomes else "pass"
        print(f"  {verdict} {outcomes.count('passed'):>2}/{len(outcomes):<2} {claim}", flush=True)


def main() -> int:
    if sys.argv[1:] == ["--full"]:
        os.environ["LOCKSTEP_TEST_FULL"] = "1"
    elif sys.argv[1:]:
        sys.exit("Usage: ./run reports [--full]")
    print(
        "Each report's launch line runs on a tiny checkpoint of its architecture and format, as\n"
        "launched and with a fixed draft length. Every reply must have the bits of the same\n"
        "request alone, on one rank, without speculation. Drafts must be accepted and rejected,\n"
        "and the server must go on answering, with every block free. A skip needs --full."
    )
    printer = Printer()
    modules = sorted(map(str, (ROOT / "tests/api").glob("test_scenario_*.py")))
    quiet = ["-p", "no:terminal", "--override-ini", "addopts=", "--capture", "no"]
    status = pytest.main([*quiet, *modules], plugins=[printer])
    for failure in printer.failures:
        print(f"\n{failure}")
    print(f"\nAll {len(modules)} reports pass." if status == 0 else "\nFAILED")
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
