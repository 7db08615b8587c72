"""The fields that cut, replace or show a prompt."""

import json
import shutil

import pytest
from harness import CHAT, COMPLETIONS, HELLO, TINY, Server

TEXT = "The quick brown fox jumps over the dog"
BOS, EOS = 1, 0
IDS = {"return_token_ids": True, "max_tokens": 2, "seed": 1}


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    """Its tokenizer puts a BOS before each text and an EOS after it."""
    folder = tmp_path_factory.mktemp("framed")
    shutil.copy(TINY / "tokenizer_config.json", folder)
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    names = {tokenizer["added_tokens"][token]["content"]: token for token in (BOS, EOS)}
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in names)
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [first, {"Sequence": {"id": "A", "type_id": 0}}, last],
        "pair": [],
        "special_tokens": {n: {"id": n, "ids": [i], "tokens": [n]} for n, i in names.items()},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    flags = ("--enable-prompt-token-ids", "--max-tokenize-tokens", 64, "--threads", 1)
    with Server(TINY, "--tokenizer", folder, *flags) as started:
        yield started


def test_truncation_spares_the_tokens_that_the_tokenizer_added(framed, server):
    def kept(prompt, keep, **fields):
        choice = framed.complete(prompt, truncate_prompt_tokens=keep, **IDS, **fields)
        return choice["prompt_token_ids"]

    bare = server.tokenize(TEXT)
    assert kept(TEXT, 5) == [BOS, *bare[-3:], EOS]
    assert kept(TEXT, 5, truncation_side="right") == [BOS, *bare[:3], EOS]
    assert kept(TEXT, 2) == [BOS, EOS]
    assert kept(TEXT, 1) == [EOS]
    assert kept(TEXT, 5, add_special_tokens=False) == bare[-5:]
    assert kept([BOS, *bare, EOS], 5) == [*bare[-4:], EOS]

    body = {"messages": HELLO, "truncate_prompt_tokens": 5, **IDS}
    rendered = server.post("/tokenize", messages=HELLO)["tokens"]
    assert framed.post(CHAT, **body)["prompt_token_ids"] == rendered[-5:]
    added = framed.post(CHAT, **body, add_special_tokens=True)["prompt_token_ids"]
    assert added == [BOS, *rendered[-3:], EOS]


def test_an_echo_is_what_truncation_left_of_the_text(framed, server):
    left = server.post("/detokenize", tokens=server.tokenize(TEXT)[-3:])["prompt"]
    for keep, text in ((5, left), (2, ""), (99, TEXT)):
        choice = framed.complete(TEXT, truncate_prompt_tokens=keep, echo=True, max_tokens=0)
        assert choice["text"] == text


def test_a_chat_can_show_its_prompt(server):
    body = {"messages": HELLO, "max_tokens": 3, "n": 2}
    assert server.post(CHAT, **body)["prompt_text"] is None
    text = server.render(HELLO)
    assert server.post(CHAT, **body, return_prompt_text=True)["prompt_text"] == text
    first, *rest = server.stream(CHAT, **body, return_prompt_text=True)
    assert first["prompt_text"] == text and not any("prompt_text" in event for event in rest)


def test_forwarded_ids_replace_the_prompt_only_if_the_operator_allows_it(framed, server):
    def ask(where, ids, **fields):
        forwarded = {"kv_transfer_params": {"prompt_token_ids": ids}}
        return where.http.post(CHAT, json={"messages": HELLO, **IDS, **forwarded, **fields}).json()

    reply = ask(framed, [5, 6, 7])
    assert reply["prompt_token_ids"] == [5, 6, 7]
    plain = server.post(COMPLETIONS, prompt=[5, 6, 7], **IDS)
    assert reply["choices"][0]["token_ids"] == plain["choices"][0]["token_ids"]

    rendered = server.post("/tokenize", messages=HELLO)["tokens"]
    assert ask(server, [5])["prompt_token_ids"] == rendered
    for shows_text in ("echo", "return_prompt_text"):
        assert ask(framed, [5], **{shows_text: True})["prompt_token_ids"] == rendered
    for ids in ([], [512], ["a"]):
        assert ask(framed, ids)["error"]["param"] == "kv_transfer_params"


def test_the_operator_can_limit_what_is_tokenised(framed):
    assert framed.post("/tokenize", prompt="~" * 62)["count"] == 64
    assert framed.post("/detokenize", tokens=[40] * 64)
    for path, body in (
        ("/tokenize", {"prompt": "~" * 63}),
        ("/tokenize", {"messages": HELLO * 20}),
        ("/detokenize", {"tokens": [40] * 65}),
    ):
        error = framed.refusal(path, **body)
        assert error["param"] == "input_tokens" and "--max-tokenize-tokens" in error["message"]


def test_an_empty_list_of_tools_is_no_tools(server):
    plain = server.post(CHAT, messages=HELLO, **IDS)
    empty = server.post(CHAT, messages=HELLO, tools=[], **IDS)
    assert (empty["prompt_token_ids"], empty["choices"]) == (
        plain["prompt_token_ids"],
        plain["choices"],
    )
