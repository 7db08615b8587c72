"""`lockstep check`, as an operator or a script runs it."""

import json
import re
import shutil

import pytest
from harness import (
    BINARY,
    COMPLETIONS,
    DRAFTERS,
    HELLO,
    MODELS,
    PLAIN,
    ROOT,
    TINY,
    parse,
    poison_embedding,
    run,
)


def check(*arguments):
    return run([BINARY, "check", "--threads", "1", *map(str, arguments)])


def findings(*arguments):
    result = check(*arguments, "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    found = parse(result.stdout)
    assert (found["equal"], found["differences"]) == (True, [])
    return found


def write_lines(path, *bodies):
    path.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    return path


def prompts_read(path, model=TINY):
    found = findings(model, "--prompts", path, "--max-tokens", 2, "--concurrency", 2)
    return [(prompt["name"], prompt["prompt_tokens"]) for prompt in found["prompts"]]


def test_the_built_in_prompts_give_a_report_for_people():
    result = check(DRAFTERS / "dense", "--max-tokens", 16, "--port", 1)
    assert result.returncode == 0, result.stderr
    assert "Alone, 12 of 12" in result.stderr
    for pattern in (
        r"All 48 replies have the tokens and log-probability bits",
        r"under load, 12 at once +\d+\.\d +\d+\.\d +\d+\.\d\dx",
        r"Verdict\n  There is no neural drafter",
    ):
        assert re.search(pattern, result.stdout), result.stdout


def test_lookups_are_counted_by_position_and_only_where_they_may_draft(tmp_path):
    copying = {"prompt": [40] * 40, "allowed_token_ids": [40], "max_tokens": 9}
    file = write_lines(tmp_path / "p.jsonl", {**copying, "num_speculative_tokens": 0})
    found = findings(TINY, "--prompts", file, "-sc.num_speculative_tokens", 3, "--concurrency", 5)
    assert [found[name]["replies"] for name in ("alone", "under_load", "pinned")] == [1, 10, 1]
    assert found["alone"]["by_method"] == {}
    assert found["pinned"]["by_position"] == [{"drafted": 2, "accepted": 2}] * 3
    assert found["pinned"]["by_method"] == {"ngram": {"drafted": 6, "accepted": 6}}
    assert (found["pinned"]["mean_acceptance_length"], found["rating"]) == (4, "lookup")

    plain = findings(TINY, "--prompts", file, *PLAIN)
    assert (plain["rating"], plain["pinned"]["replies"]) == ("off", 0)


def reference_runs(folder, drafter, target):
    """Flags for the prompts on which the reference measured a drafter, and what it found."""
    expected = json.loads((DRAFTERS / drafter / "expected.json").read_text())
    runs = expected["acceptance"][target]
    greedy = {"temperature": 0, "ignore_eos": True}
    bodies = [
        {"prompt": case["prompt"], "max_tokens": len(case["output"]), **greedy}
        for case in runs["cases"]
    ]
    file = write_lines(folder / "prompts.jsonl", *bodies)
    return ("--prompts", file, "-sc.num_speculative_tokens", expected["k"]), runs


@pytest.mark.parametrize(
    ("target", "drafter", "flag"),
    [
        ("dense", "eagle3", f"-sc.model={DRAFTERS / 'eagle3'}"),
        ("hybrid", "hybrid", "-sc.method=mtp"),
    ],
    ids=["eagle3", "mtp"],
)
def test_a_trained_drafter_measures_as_in_the_reference(tmp_path, target, drafter, flag):
    flags, reference = reference_runs(tmp_path, drafter, target)
    found = findings(DRAFTERS / target, *flags, flag, "--dtype", "float32")
    assert found["rating"] in ("good", "slow")  # Which of them depends on the clock.
    accepted = [position["accepted"] for position in found["pinned"]["by_position"]]
    assert accepted == reference["accepted_by_position"]
    assert found["pinned"]["by_position"][0]["drafted"] == reference["rounds"]


def test_a_random_drafter_is_called_broken_and_changes_no_reply(tmp_path):
    flags, _ = reference_runs(tmp_path, "eagle3", "dense")
    found = findings(DRAFTERS / "dense", *flags, "-sc.model", DRAFTERS / "eagle3_modelopt")
    assert found["rating"] == "broken"
    assert "trained for this very model" in found["verdict"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_text_file_is_read_as_people_save_it(server, tmp_path, end):
    texts = ["Hello", "{braces} naïve"]
    file = tmp_path / "prompts.txt"
    file.write_bytes(f"\ufeff{texts[0]} {end} \t{end}{texts[1]}{end}{end}".encode())
    counts = [
        server.post("/tokenize", messages=[{"role": "user", "content": text}])["count"]
        for text in texts
    ]
    assert prompts_read(file) == [("line 1", counts[0]), ("line 3", counts[1])]


def test_text_is_continued_if_the_model_has_no_template(server, tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    (model / "tokenizer_config.json").write_text("{}")
    (tmp_path / "prompts").write_text("Hello")
    assert prompts_read(tmp_path / "prompts", model) == [("line 1", len(server.tokenize("Hello")))]


def test_json_lines_are_read_as_the_server_reads_requests(server, tmp_path):
    bodies = [{"messages": HELLO, "model": "gone", "stream": True}, {"prompt": [5, 6], "n": 2}]
    file = tmp_path / "traffic.log"
    file.write_bytes(("\ufeff\r\n" + "\r\n".join(map(json.dumps, bodies))).encode())
    assert prompts_read(file) == [
        ("line 2", server.post("/tokenize", messages=HELLO)["count"]),
        ("line 3, choice 0", 2),
        ("line 3, choice 1", 2),
    ]
    refused = {"prompt": "a", "top_p": 7}
    result = check(TINY, "--prompts", write_lines(file, bodies[0], refused))
    assert result.returncode == 2
    assert f'"line 2": {server.refusal(COMPLETIONS, **refused)["message"]}' in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"prompt": "a"}\n\n{"prompt": ', "line 3: each line must be one JSON object"),
        (b'[{"prompt": "a"}]', "line 1: each line must be one JSON object"),
        (b'{\n  "prompt": "a"\n}', "line 1: each line must be one JSON object"),
        (b'{"text": "a"}', "line 1: give exactly one of `prompt` and `messages`"),
        (b'{"prompt": "a", "messages": []}', "line 1: give exactly one"),
        (b"a\nna\xefve", "line 2: this is not UTF-8"),
        (b"ab\0", "line 1: there is a NUL byte"),
        ("a".encode("utf-16-le"), "like UTF-16 without a byte-order mark"),
        ("ab".encode("utf-16")[:-1], "is marked as UTF-16LE, but"),
        (b" \r\n", "holds no prompts"),
    ],
)
def test_a_bad_file_is_refused_before_the_model_is_loaded(tmp_path, content, message):
    (tmp_path / "prompts").write_bytes(content)
    result = check(tmp_path / "no model", "--prompts", tmp_path / "prompts")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_start_that_fails_is_told_from_a_difference(tmp_path):
    for arguments in ([tmp_path], [TINY, "--max-tokens", 0], [TINY, "--prompts", tmp_path / "x"]):
        assert check(*arguments).returncode == 2

    model = shutil.copytree(MODELS / "qwen2", tmp_path / "model")
    poison_embedding(model, 7)
    file = write_lines(tmp_path / "p.jsonl", {"prompt": [7]})
    result = check(model, "--prompts", file)
    assert result.returncode == 1
    assert "line 1 (alone): it failed" in result.stdout


def test_the_manual_has_the_flags_of_the_help():
    own = set(re.findall(r"^  (--[\w-]+)", check("--help").stdout, re.M))
    own -= set(re.findall(r"--[\w-]+", run([BINARY, "serve", "--help"]).stdout))
    assert "--prompts" in own
    section = (ROOT / "docs" / "commands.md").read_text().split("## lockstep ")[2]
    assert section.startswith("check")
    assert own <= set(re.findall(r"--[\w-]+", section))
