"""The tables of docs/internals/evidence.md name tests that exist."""

import re

from harness import ROOT

PAGE = (ROOT / "docs" / "internals" / "evidence.md").read_text()


def test_each_known_failure_has_a_test_of_its_name_in_the_file_that_is_given():
    rows = re.findall(r"^\| [\w.]+#(\d+) \|.*\| `(\S+)` \|$", PAGE, re.M)
    assert len(dict(rows)) == 30
    for number, file in rows:
        source = (ROOT / "tests" / file).read_text()
        assert re.search(rf"^(def test_|TEST\(\w+, )\w*\D{number}\D", source, re.M), number
