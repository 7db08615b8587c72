"""SmolLM2-135M-Instruct, with failures that were reported against other servers.

Each such test is named for its report. A server that drafts must equal one that does not, exactly.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import NGRAM
from harness import CHAT, COMPLETIONS, PLAIN, Server, join_choices, parse_events

LINE = " one two three four five six seven eight"
WORDS = LINE.split()
FREE = {"prompt": LINE * 4, "max_tokens": 24}
COPY = {"prompt": LINE * 4, "max_tokens": 64, "structured_outputs": {"regex": LINE * 3}}
EOS = 2


class Pair:
    """A server that drafts and a plain one. Counts the drafts of the requests that it compares."""

    def __init__(self, ngram, plain):
        self.ngram, self.plain = ngram, plain
        self.accepted = self.rejected = 0

    def same(self, path=COMPLETIONS, **body):
        """The reply that both give, with its ids. The plain one must not have drafted."""
        body = {"temperature": 0, "seed": 0, "return_token_ids": True, **body}
        reply, expected = self.ngram.post(path, **body), self.plain.post(path, **body)
        drafts = reply["usage"].pop("completion_tokens_details")
        assert not any(expected["usage"].pop("completion_tokens_details").values())
        for key in ("choices", "usage", "seed", "system_fingerprint"):
            assert reply[key] == expected[key]
        self.accepted += drafts["accepted_prediction_tokens"]
        self.rejected += drafts["rejected_prediction_tokens"]
        return reply

    def choice(self, **body):
        return self.same(**body)["choices"][0]

    def streamed(self, **body):
        return self.ngram.stream(COMPLETIONS, temperature=0, return_token_ids=True, **body)

    def token(self, text):
        (token,) = self.plain.tokenize(text)
        return token


@pytest.fixture(scope="module")
def servers(real_model):
    flags = (real_model, "--max-model-len", 1024, "--served-model-name", "smol")
    with Server(*flags, *NGRAM) as ngram, Server(*flags, *PLAIN) as plain:
        yield ngram, plain


@pytest.fixture
def pair(servers):
    return Pair(*servers)


def test_the_openai_client_streams_a_sensible_answer(real_model):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    # The default drafter can finish so short an answer in two steps, and so in as few events.
    with Server(real_model, "--spec-method", "ngram") as server:
        client = server.openai()
        model = client.models.list().data[0].id
        chunks = list(
            client.chat.completions.create(
                model=model, messages=question, temperature=0, max_tokens=100, stream=True
            )
        )
    assert len(chunks) > 3
    assert "Paris" in "".join(chunk.choices[0].delta.content for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_the_model_copies_the_line_in_long_accepted_runs(pair):
    assert pair.choice(**FREE)["text"] == LINE * 3
    assert pair.accepted >= 18


# Where the output ends.


def test_sglang_23802_a_stop_string_early_in_an_accepted_run(pair):
    for word in WORDS:
        choice = pair.choice(**COPY, stop=[word])
        assert choice["text"] == LINE[: LINE.index(word)]
        assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", word)
    assert pair.accepted > 0


def test_sglang_31599_max_tokens_does_not_hide_an_earlier_stop(pair):
    # This model ends the line with its EOS because the prompt does.
    with_eos = pair.plain.tokenize(" one two three") + [EOS]
    for limit in range(1, 13):
        for body in ({**COPY, "stop": ["four"]}, {"prompt": with_eos * 9}):
            choice = pair.choice(**{**body, "max_tokens": limit})
            assert choice["finish_reason"] == ("stop" if limit >= 4 else "length")
            assert len(choice["token_ids"]) == min(limit, 4)
    assert pair.accepted > 0


def test_vllm_47616_ids_and_logprobs_end_at_the_stop_string(pair):
    body = {**COPY, "stop": [" three four"], "logprobs": 1}
    reply = pair.same(**body)
    (choice,) = reply["choices"]
    assert choice["text"] == " one two"
    assert choice["token_ids"] == pair.plain.tokenize(" one two three four")
    assert choice["logprobs"]["tokens"] == [" one", " two", " three", " four"]
    events = pair.streamed(**body, stream_options={"include_usage": True})
    assert join_choices(events) == [choice]
    assert reply["usage"]["completion_tokens"] == events[-1]["usage"]["completion_tokens"] == 4
    assert pair.accepted > 0


def test_vllm_42533_drafts_stay_within_max_model_len(real_model):
    flags = (real_model, "--max-model-len", 64)
    with Server(*flags, *NGRAM) as ngram, Server(*flags, *PLAIN) as plain:
        pair = Pair(ngram, plain)
        token = pair.token(" one")
        # The bias keeps the repetition going, so that every draft could run past the end.
        fields = {"ignore_eos": True, "logit_bias": {token: 100}, "logprobs": 0}
        bodies = [
            {"prompt": [token] * length, "max_tokens": 64 - length, **fields}
            for length in range(56, 64)
        ]
        alone = [pair.choice(**body) for body in bodies]
        with ThreadPoolExecutor(len(bodies)) as pool:
            together = list(pool.map(lambda b: ngram.complete(**b, return_token_ids=True), bodies))
    assert together == alone
    assert [len(choice["token_ids"]) for choice in alone] == [8, 7, 6, 5, 4, 3, 2, 1]
    assert {choice["finish_reason"] for choice in alone} == {"length"}
    assert pair.accepted > 0


# Odd but ordinary requests.


def test_vllm_7632_an_empty_prompt_disturbs_nobody(pair):
    body = {"prompt": LINE * 4, "max_tokens": 64, "temperature": 0, "return_token_ids": True}
    with pair.ngram.http.stream("POST", COMPLETIONS, json={**body, "stream": True}) as response:
        for empty in ("", [""], []):
            assert pair.ngram.refusal(COMPLETIONS, prompt=empty)["param"] == "prompt"
        events = parse_events(response.read().decode())
    assert join_choices(events) == [pair.choice(**body)]
    assert pair.accepted > 0


def test_vllm_21089_an_empty_assistant_turn_is_rendered(pair):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"n": 1}'}}
    written = '[{"name": "add", "parameters": {"n": 1}}]'  # The template prints no calls.
    for turn, role, said, heard in (
        ({"content": ""}, "user", "", "2"),
        (
            {"content": None, "tool_calls": [call]},
            "tool",
            written,
            "<tool_response>\n2\n</tool_response>",
        ),
    ):
        messages = [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", **turn},
            {"role": role, "content": "2"},
        ]
        ids = pair.same(CHAT, messages=messages, max_tokens=4)["prompt_token_ids"]
        assert pair.plain.post("/detokenize", tokens=ids)["prompt"].endswith(
            f"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{said}<|im_end|>\n"
            f"<|im_start|>user\n{heard}<|im_end|>\n<|im_start|>assistant\n"
        )


def test_vllm_51795_token_ids_outside_the_vocabulary(pair):
    for prompt in ([10, -3, 11], [10, 49152]):
        assert pair.ngram.refusal(COMPLETIONS, prompt=prompt)["param"] == "prompt"
    assert pair.ngram.http.get("/health").status_code == 200


# Per-token data.


def test_llama_cpp_27972_drafted_tokens_have_the_models_logprobs(pair):
    logprobs = pair.choice(**FREE, logprobs=3)["logprobs"]
    assert [len(top) for top in logprobs["top_logprobs"]] == [3] * 24
    assert all(value < 0 for value in logprobs["token_logprobs"])
    assert pair.accepted > 0


def test_vllm_27482_the_ids_of_a_chunk_without_text_are_not_lost(pair):
    # Text is held back for as long as it may be the start of this stop string.
    body = {**FREE, "stop": [LINE * 2 + "!"]}
    events = pair.streamed(**body)
    assert any(e["choices"][0]["token_ids"] and not e["choices"][0]["text"] for e in events)
    assert join_choices(events) == [pair.choice(**body)]
    assert pair.accepted > 0


# Sampling rules on draft positions.


def test_sglang_33643_penalties_and_min_tokens_count_tokens(pair):
    penalised = pair.choice(prompt=LINE * 4, frequency_penalty=0.6, max_tokens=96)
    assert not (LINE * 12).startswith(penalised["text"])
    assert pair.accepted > 0
    assert pair.rejected > 0

    pair.accepted = 0
    word = pair.token(" one")
    choice = pair.choice(**FREE, min_tokens=10, logit_bias={EOS: 100, word: 50})
    assert choice["token_ids"] == [word] * 10 + [EOS]
    assert pair.accepted > 0


def test_vllm_42744_min_p_and_logit_bias_reach_every_position(pair):
    five = pair.token(" five")
    assert five not in pair.choice(**FREE, logit_bias={five: -100})["token_ids"]
    assert pair.accepted > 0
    assert pair.rejected > 0

    pair.accepted = 0
    pair.choice(**FREE, temperature=1, min_p=0.4, seed=3)
    assert pair.accepted > 0


# Numerics and seeds.

REPEATED = """
the of and to in is that it was for on are as with his they at be this from have or by one had not
but what all were when we there can an your which their said if do will each about how up out them
then she
"""


def test_vllm_41758_greedy_output_does_not_change(pair):
    count = 50 if os.environ.get("LOCKSTEP_TEST_FULL") else 8
    prompts = [f" {word}" * 40 for word in REPEATED.split()[:count]]
    assert len(pair.same(prompt=prompts, max_tokens=64)["choices"]) == count
    assert pair.accepted > 0
    assert pair.rejected > 0


def test_vllm_6038_the_seed_holds_under_speculation(pair):
    replies = [pair.choice(**FREE, temperature=1.3, seed=11) for _ in range(3)]
    assert replies == [replies[0]] * 3
    assert pair.choice(**FREE, temperature=1.3, seed=12) != replies[0]
    assert pair.accepted > 0
    assert pair.rejected > 0
