"""Keeps the README and docs/ true, as far as a program can tell."""

import re
import shlex

import pytest
from harness import BINARY, ROOT, run

USER_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INDEX = ROOT / "docs" / "internals" / "README.md"
INTERNALS = sorted(INDEX.parent.glob("*.md"))
PAGES = [*USER_PAGES, *INTERNALS]
FOLDERS = ["src", "include", "examples", "tests", "tools", "bench", "cmake", "packaging"]
MOST_USER_WORDS = 22_000
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


def name_of(page):
    return str(page.relative_to(ROOT))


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


@pytest.fixture(scope="module")
def sources():
    """The text of the project's code, tests and scripts."""
    suffixes = {".h", ".cc", ".cu", ".cuh", ".py", ".sh", ".cmake"}
    files = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))
    return "\n".join(path.read_text() for path in files if path.suffix in suffixes)


@pytest.fixture(scope="module")
def source_words(sources):
    return set(re.findall(r"\w+", sources))


def launch_lines():
    for page in PAGES:
        for block in blocks(page, "sh"):
            joined = block.replace("\\\n", " ")
            for line in re.findall(r"(?:lockstep|\./run) (?:serve|check)\b(.*)", joined):
                words = [word for word in shlex.split(line, comments=True) if word != "--tune"]
                yield pytest.param(words, id=f"{page.name}:{line[:40]}")


def parses(*arguments):
    """A dry run lists the flags once it has read them all, and before it looks for a model."""
    result = run([BINARY, "serve", *arguments, "--dry-run"], cwd=ROOT)
    assert result.stdout.startswith("Flags:"), result.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors(file), f"{file.name} has no #{anchor}"
    folders = "|".join(FOLDERS)
    paths = re.findall(rf"`(?:python3 )?((?:{folders})/[\w./*-]*)`", prose(page))
    missing = [path for path in paths if "NAME" not in path and not any(ROOT.glob(path))]
    assert missing == []


@pytest.mark.parametrize(
    ("index", "pages"), [(USER_PAGES[0], [*USER_PAGES, INDEX]), (INDEX, INTERNALS)]
)
def test_an_index_links_to_every_page(index, pages):
    assert set(pages) - {index} - {file for file, _ in links(index)} == set()


def test_the_user_pages_stay_short():
    """Methods, evidence and internals belong in docs/internals/. This counts as `wc -w` does."""
    assert sum(len(page.read_text().split()) for page in USER_PAGES) <= MOST_USER_WORDS


@pytest.mark.parametrize("arguments", list(launch_lines()))
def test_a_launch_line_parses(arguments):
    parses(*arguments)


def test_the_config_file_parses(tmp_path):
    (config,) = blocks(ROOT / "docs" / "flags.md", "yaml")
    (tmp_path / "config.yaml").write_text(config)
    parses("--config", tmp_path / "config.yaml")


def test_the_code_that_the_internals_quote_is_in_the_source(sources):
    quoted = [code for page in INTERNALS for code in blocks(page, "cpp")]
    assert quoted
    assert [code for code in quoted if code not in sources] == []


@pytest.mark.parametrize("page", INTERNALS, ids=name_of)
def test_the_types_and_functions_that_the_internals_name_exist(page, source_words):
    """These are the backticked names in CamelCase, with or without their class."""
    names = re.findall(r"`(k?[A-Z][a-z]\w*(?:::\w+)*)(?:\(\))?`", prose(page))
    assert {part for name in names for part in name.split("::")} - source_words == set()


def test_the_architecture_page_lists_the_folders_in_their_order():
    (layers,) = re.findall(r"set\(LOCKSTEP_LAYERS([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())
    table = prose(INDEX.with_name("architecture.md")).partition("## Folders")[2]
    assert re.findall(r"^\| `(\w+)` \|", table, re.M) == layers.split()


def test_the_pages_that_the_code_cites_exist(sources):
    cited = set(re.findall(r"\bdocs/[\w/-]+\.md", sources))
    assert "docs/formats.md" in cited
    assert [page for page in cited if not (ROOT / page).exists()] == []
