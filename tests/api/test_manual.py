"""Keeps the README and docs/ true, as far as a program can tell."""

import re
import shlex

import pytest
from harness import BINARY, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


def prose(page):
    return FENCE.sub("", page.read_text())


def blocks(page, language):
    return [body for kind, body in FENCE.findall(page.read_text()) if kind == language]


def links(page):
    """Each as the file and the anchor that it names."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def anchors(page):
    """As GitHub derives them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def launch_lines():
    for page in PAGES:
        for block in blocks(page, "sh"):
            joined = block.replace("\\\n", " ")
            for line in re.findall(r"(?:lockstep|\./run) (?:serve|check)\b(.*)", joined):
                yield pytest.param(shlex.split(line, comments=True), id=f"{page.name}:{line[:40]}")


def parses(*arguments):
    """A dry run lists the flags once it has read them all, and before it looks for a model."""
    result = run([BINARY, "serve", *arguments, "--dry-run"], cwd=ROOT)
    assert result.stdout.startswith("Flags:"), result.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name} has no #{anchor}"
    for path in re.findall(
        r"`((?:src|tests|tools|bench|cmake|packaging)/[a-z\d_./-]*)`", prose(page)
    ):
        assert (ROOT / path).exists()


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(PAGES[0])}


@pytest.mark.parametrize("arguments", list(launch_lines()))
def test_a_launch_line_parses(arguments):
    parses(*arguments)


def test_the_config_file_parses(tmp_path):
    (config,) = blocks(ROOT / "docs" / "flags.md", "yaml")
    (tmp_path / "config.yaml").write_text(config)
    parses("--config", tmp_path / "config.yaml")


def test_the_code_that_the_architecture_page_quotes_is_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]*"))
    quoted = blocks(ROOT / "docs" / "architecture.md", "cpp")
    assert quoted
    assert [code for code in quoted if code not in source] == []
