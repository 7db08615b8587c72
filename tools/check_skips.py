"""Lists the skipped tests in a folder of JUnit reports, from gtest and pytest alike.

In CI a skip is a failure, unless the test needs what cannot be installed.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

# The reasons that excuse a skip: the test needs a GPU, or measurements that no package holds.
EXCUSED = re.compile(r"\bGPUs?\b|\btensor_cores/")


class Skip(NamedTuple):
    test: str
    reason: str


def read_skips(report: Path) -> Iterator[Skip]:
    for case in ElementTree.parse(report).iter("testcase"):
        for skipped in case.iter("skipped"):
            # gtest puts the file and the line before the reason.
            reason = skipped.attrib["message"].strip().splitlines()[-1]
            yield Skip(f"{case.get('classname')}.{case.get('name')}", reason)


def main() -> None:
    reports = sorted(Path(sys.argv[1]).glob("*.xml"))
    if not reports:
        sys.exit(f"There are no test reports in {sys.argv[1]}.")
    skips = [skip for report in reports for skip in read_skips(report)]
    for skip in skips:
        print(f"Skipped {skip.test}: {skip.reason}")
    avoidable = [skip.test for skip in skips if not EXCUSED.search(skip.reason)]
    if avoidable and os.environ.get("CI"):
        sys.exit(f"In CI these tests may not be skipped: {', '.join(avoidable)}")


if __name__ == "__main__":
    main()
