"""What /v1/completions returns."""

import json

import pytest
from harness import COMPLETIONS, MODELS, Server, join_choices

PROMPT = "The quick brown fox"


def test_a_reply_has_the_shape_that_the_openai_client_reads(server):
    reply = server.openai().completions.create(
        model="alias", prompt=PROMPT, extra_body={"ignore_eos": True}
    )
    assert reply.id.startswith("cmpl-")
    assert (reply.object, reply.model) == ("text_completion", "tiny")
    assert reply.system_fingerprint
    (choice,) = reply.choices
    assert (choice.index, choice.finish_reason, choice.logprobs) == (0, "length", None)
    prompt_tokens = len(server.tokenize(PROMPT))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (prompt_tokens, 16)
    assert reply.usage.total_tokens == prompt_tokens + 16
    assert reply.usage.prompt_tokens_details is None


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_echoed_logprobs_are_those_of_transformers(family):
    expected = json.loads((MODELS / "expected" / f"{family}.json").read_text())
    with Server(MODELS / family, "--dtype", "float32") as server:
        choice = server.complete(expected["tokens"], echo=True, logprobs=1, max_tokens=0)
    first, *rest = choice["logprobs"]["token_logprobs"]
    assert first is None
    assert rest == pytest.approx(expected["next_token_logprobs"], abs=1e-4)


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"n": 3, "prompt": ["one", "two é"], "logprobs": 4, "return_token_ids": True},
        {"echo": True, "logprobs": 0, "prompt_logprobs": 0, "return_tokens_as_token_ids": True},
        {"echo": True, "logprobs": 2, "max_tokens": 0},
        {"stop": ["e", " a"], "logprobs": 1, "max_tokens": 200},
        {"stop": "e", "include_stop_str_in_output": True, "max_tokens": 200},
        {"allowed_token_ids": [40, 41], "logprobs": 2, "max_tokens": 60},
        {"echo": True, "logprobs": 2, "logprob_token_ids": [9, 8], "return_weight_versions": True},
        {"echo": True, "logprobs": 2, "return_token_ids": True},
    ],
    ids=str,
)
def test_a_stream_adds_up_to_the_whole_reply(server, fields):
    body = {"prompt": PROMPT, "seed": 5, "max_tokens": 30, **fields}
    whole = server.post(COMPLETIONS, **body)
    *events, last = server.stream(COMPLETIONS, stream_options={"include_usage": True}, **body)
    assert join_choices(events) == whole["choices"]
    assert last["choices"] == []
    for count in ("prompt_tokens", "completion_tokens", "total_tokens"):
        assert last["usage"][count] == whole["usage"][count]
    assert [event.get("seed") for event in events] == [5] + [None] * (len(events) - 1)
    assert not any("usage" in event for event in events)


def test_continuous_usage_counts_the_tokens_so_far(server):
    options = {"include_usage": True, "continuous_usage_stats": True}
    events = server.stream(
        COMPLETIONS, prompt=PROMPT, return_token_ids=True, stream_options=options
    )
    sent = 0
    for event in events:
        sent += sum(len(choice["token_ids"]) for choice in event["choices"])
        assert event["usage"]["completion_tokens"] == sent > 0


def test_every_form_of_a_prompt_gives_the_same_reply(server):
    ids = server.tokenize(PROMPT)
    replies = [server.complete(prompt, echo=True) for prompt in (PROMPT, [PROMPT], ids, [ids])]
    assert replies == [replies[0]] * 4
    assert replies[0]["text"] == PROMPT + server.complete(PROMPT)["text"]


def test_each_choice_is_a_request_with_its_own_seed(server):
    reply = server.post(COMPLETIONS, prompt=[[7, 8], [9]], n=2, seed=-3, ignore_eos=True)
    alone = [
        server.complete(prompt, temperature=1, seed=seed, ignore_eos=True)["text"]
        for prompt in ([7, 8], [9])
        for seed in (-3, -2)
    ]
    assert [(c["index"], c["text"]) for c in reply["choices"]] == list(enumerate(alone))
    assert len(set(alone)) == 4
    assert reply["seed"] == -3
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (3, 64)


def test_a_drawn_seed_replays_the_reply(server):
    replies = [server.post(COMPLETIONS, prompt=PROMPT, seed=seed) for seed in (None, -1)]
    assert replies[0]["seed"] != replies[1]["seed"]
    for reply in replies:
        assert 0 <= reply["seed"] < 2**53
        replay = server.post(COMPLETIONS, prompt=PROMPT, seed=reply["seed"])
        assert replay["choices"] == reply["choices"]


def test_nulls_and_unknown_or_idle_fields_change_nothing(server):
    names = "model n stop logprobs logit_bias stream stream_options suffix response_format top_p"
    idle = {"priority": 0, "best_of": 1, "user": "u", "novel": [1], "max_tokens": 16.0}
    assert server.complete(PROMPT, **dict.fromkeys(names.split()), **idle) == server.complete(
        PROMPT
    )


@pytest.mark.parametrize(
    "field", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}, {"temperature": 1e-6}], ids=str
)
def test_each_truncation_can_leave_only_the_greedy_token(server, field):
    greedy = server.complete(PROMPT)
    assert server.complete(PROMPT, temperature=1, seed=1) != greedy
    assert server.complete(PROMPT, **{"temperature": 1, "seed": 1, **field}) == greedy


def test_each_penalty_has_its_own_effect(server):
    def output(**penalty):
        fields = {"allowed_token_ids": list(range(40, 46)), "max_tokens": 40, **penalty}
        return server.complete(PROMPT, **fields)["text"]

    names = ("presence_penalty", "frequency_penalty", "repetition_penalty")
    assert len({output(), *(output(**{name: 2}) for name in names)}) == 4


def test_stop_rules(server):
    def ending(token, **fields):
        choice = server.complete(PROMPT, logit_bias={token: 100}, return_token_ids=True, **fields)
        return len(choice["token_ids"]), choice["finish_reason"], choice["stop_reason"]

    assert ending(2) == (1, "stop", None)
    assert ending(0) == (1, "stop", 0)
    assert ending(2, ignore_eos=True) == (16, "length", None)
    assert ending(2, min_tokens=3) == (4, "stop", None)
    assert ending(40, stop_token_ids=[40]) == (1, "stop", 40)
    assert ending(server.tokenize("x")[0], stop="xxx") == (3, "stop", "xxx")


def test_special_tokens_are_shown_on_request(server):
    fields = {"allowed_token_ids": [1], "max_tokens": 1}
    assert server.complete(PROMPT, **fields)["text"] == ""
    assert server.complete(PROMPT, skip_special_tokens=False, **fields)["text"] == "<|im_start|>"


def test_a_bad_word_is_banned_with_and_without_a_space(server):
    ids = [token for text in ("t", " t", "x") for token in server.tokenize(text)]
    assert len(ids) == 3
    fields = {"allowed_token_ids": ids, "logit_bias": {ids[2]: -50}, "max_tokens": 4}
    assert "x" not in server.complete(PROMPT, **fields)["text"]
    assert server.complete(PROMPT, bad_words=["t"], **fields)["text"] == "xxxx"


def test_logprobs_are_as_lm_eval_needs_them(server):
    ids = server.tokenize(PROMPT)
    logprobs = server.complete(ids, echo=True, logprobs=1, max_tokens=1)["logprobs"]
    assert [len(column) for column in logprobs.values()] == [len(ids) + 1] * 4
    assert logprobs["top_logprobs"][0] is None
    rows = zip(
        logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True
    )
    for token, value, top in list(rows)[1:]:
        assert top[token] == value
    assert logprobs["token_logprobs"][-1] == max(logprobs["top_logprobs"][-1].values())


def test_a_position_lists_its_own_token_first_and_then_the_best(server):
    fields = {"echo": True, "logprobs": 3, "temperature": 2, "seed": 1, "max_tokens": 8}
    logprobs = server.complete(PROMPT, **fields)["logprobs"]
    tops = logprobs["top_logprobs"][1:]
    assert [next(iter(top)) for top in tops] == logprobs["tokens"][1:]
    values = [list(top.values()) for top in tops]
    assert all(rest == sorted(rest, reverse=True) for _, *rest in values)
    assert any(own < best for own, best, *_ in values)


def test_with_token_ids_an_echo_is_ids_and_scores_and_not_text(server):
    fields = {"logprobs": 1, "return_token_ids": True}
    assert server.complete(PROMPT, echo=True, **fields) == server.complete(
        PROMPT, prompt_logprobs=1, **fields
    )
    scored = server.complete(PROMPT, echo=True, max_tokens=0, **fields)
    assert (scored["text"], scored["token_ids"], scored["logprobs"]["tokens"]) == ("", [], [])
    assert len(scored["prompt_logprobs"]) == len(server.tokenize(PROMPT))


def test_one_version_of_the_weights_made_all_tokens(server):
    choice = server.complete(PROMPT, return_weight_versions=True, max_tokens=5, ignore_eos=True)
    assert choice["weight_versions"] == [{"version": "default", "start": 0, "end": 5}]
    assert "weight_versions" not in server.complete(PROMPT)


def test_empty_stream_options_need_no_stream(server):
    assert server.complete(PROMPT, stream_options={}) == server.complete(PROMPT)


def test_text_offsets_count_characters(server):
    letter = server.tokenize("x")
    choice = server.complete("é fox", echo=True, logprobs=0, allowed_token_ids=letter, max_tokens=3)
    offsets, tokens = choice["logprobs"]["text_offset"], choice["logprobs"]["tokens"]
    assert offsets[-3:] == [5, 6, 7]
    for offset, token in zip(offsets, tokens, strict=True):
        assert token == "\ufffd" or choice["text"].startswith(token, offset)


def test_tokens_with_the_same_text_do_not_overwrite_each_other(server):
    fields = {"logprobs": 20, "max_tokens": 8, "ignore_eos": True}
    by_text = server.complete(PROMPT, **fields)["logprobs"]["top_logprobs"]
    by_id = server.complete(PROMPT, return_tokens_as_token_ids=True, **fields)["logprobs"]
    assert [list(top.values()) for top in by_text] == [
        list(top.values()) for top in by_id["top_logprobs"]
    ]
    assert all(len(top) == 20 for top in by_text)
    assert any(key.startswith("token_id:") for top in by_text for key in top)


def test_prompt_logprobs_give_the_token_and_the_best_with_ranks(server):
    ids = server.tokenize(PROMPT)
    choice = server.complete(ids, prompt_logprobs=2, echo=True, logprobs=5, max_tokens=0)
    first, *rest = choice["prompt_logprobs"]
    assert first is None
    values = choice["logprobs"]["token_logprobs"][1:]
    for token, value, position in zip(ids[1:], values, rest, strict=True):
        own = position[str(token)]
        assert set(own) == {"logprob", "rank", "decoded_token"}
        assert own["logprob"] == value
        assert {entry["rank"] for entry in position.values()} == {1, 2, own["rank"]}


def test_a_prompt_can_be_truncated(server):
    ids = [3 + i % 400 for i in range(3000)]

    def kept(**fields):
        return server.complete(ids, return_token_ids=True, **fields)["prompt_token_ids"]

    assert kept(truncate_prompt_tokens=5) == ids[-5:]
    assert kept(truncate_prompt_tokens=5, truncation_side="right") == ids[:5]
    assert kept(truncate_prompt_tokens=-1, max_tokens=8) == ids[-2040:]


def test_a_request_can_turn_speculation_off(server):
    body = {"prompt": [40] * 20, "allowed_token_ids": [40], "max_tokens": 50}
    drafted = server.post(COMPLETIONS, **body)
    plain = server.post(COMPLETIONS, num_speculative_tokens=0, **body)
    assert drafted["choices"] == plain["choices"]
    assert drafted["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 0
    assert set(plain["usage"]["completion_tokens_details"].values()) == {0}
