"""Other projects' clients, unmodified and offline, on SmolLM2-135M-Instruct with default flags."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest
from clients.lm_eval_tasks import CHOICES, TASKS, TEXTS, WINDOW, read_responses, write_tasks
from dialects import claude
from harness import CHAT, COMPLETIONS, Server, environment

pytestmark = pytest.mark.full

QUESTION = "What is the capital of France?"
ASKING = [{"role": "user", "content": QUESTION}]
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
    "OPENAI_API_KEY": "unused",
}
# guidellm 0.8.1 marks a run as over before it queues the last result, and leaves that result out if
# a poll times out in between. So a poll must outlast a request.
SLOW_POLLS = {"GUIDELLM__MP_POLL_INTERVAL": "3"}

# The bound of docs/models.md on one token's log-probability, against transformers. A sum of n gets
# sqrt(n) times as much. A token too many or too few would move it by whole nats.
FLOAT32_TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def smol(real_model):
    with Server(real_model) as started:
        yield started


@pytest.fixture(scope="module")
def plain(smol):
    """The answer to QUESTION over bare HTTP, which every client must deliver."""
    reply = smol.post(CHAT, messages=ASKING, temperature=0, max_tokens=64)
    (choice,) = reply["choices"]
    assert "Paris" in choice["message"]["content"]
    assert choice["finish_reason"] == "stop"
    usage = reply["usage"]
    return choice["message"]["content"], usage["prompt_tokens"], usage["completion_tokens"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Runs a program of the clients' environment, and returns what it prints."""
    programs = os.environ.get("LOCKSTEP_TEST_CLIENTS")
    if not programs:
        pytest.skip("./run test --full installs the clients")
    home = tmp_path_factory.mktemp("clients")

    def run(program, *arguments):
        result = subprocess.run(
            [Path(programs, program), *map(str, arguments)],
            cwd=home,
            env=environment(**OFFLINE, **SLOW_POLLS, HF_HOME=str(home)),
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_openai_chat(smol, real_model, plain):
    def summary(reply):
        usage = reply.usage
        return reply.choices[0].message.content, usage.prompt_tokens, usage.completion_tokens

    assert [model.id for model in smol.openai().models.list()] == [real_model]
    completions = smol.openai().chat.completions
    body = {"model": real_model, "messages": ASKING, "temperature": 0}
    assert summary(completions.create(**body)) == plain
    with completions.stream(**body, stream_options={"include_usage": True}) as stream:
        assert len([event for event in stream if event.type == "content.delta"]) > 1
        assert summary(stream.get_final_completion()) == plain


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_openai_completions(smol, real_model):
    completions = smol.openai().completions
    body = {"model": real_model, "prompt": "Monday, Tuesday,", "temperature": 0, "logprobs": 1}
    (whole,) = completions.create(**body, stop=" Friday").choices
    assert (whole.text, whole.finish_reason) == (" Wednesday, Thursday,", "stop")

    pieces = [chunk.choices[0] for chunk in completions.create(**body, stop=" Friday", stream=True)]
    assert "".join(piece.text for piece in pieces) == whole.text
    logprobs = [each for piece in pieces for each in piece.logprobs.token_logprobs]
    assert logprobs == whole.logprobs.token_logprobs


def test_openai_responses(smol, real_model, plain):
    def summary(response):
        assert response.status == "completed"
        return response.output_text, response.usage.input_tokens, response.usage.output_tokens

    responses = smol.openai().responses
    body = {"model": real_model, "input": QUESTION, "temperature": 0}
    assert summary(responses.create(**body)) == plain
    with responses.stream(**body) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert summary(stream.get_final_response()) == plain
    assert "".join(deltas) == plain[0]


def test_anthropic(smol, real_model, plain):
    def summary(message):
        (block,) = message.content
        assert message.stop_reason == "end_turn"
        prompt = message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0)
        return block.text, prompt, message.usage.output_tokens

    messages = claude(smol).messages
    assert messages.count_tokens(model=real_model, messages=ASKING).input_tokens == plain[1]
    body = {"model": real_model, "messages": ASKING, "max_tokens": 64}
    body["extra_body"] = {"temperature": 0}
    assert summary(messages.create(**body)) == plain
    with messages.stream(**body) as stream:
        assert "".join(stream.text_stream) == plain[0]
        assert summary(stream.get_final_message()) == plain


def test_langchain(smol, real_model, plain, client):
    script = Path(__file__).with_name("clients") / "langchain_chat.py"
    answers = json.loads(client("python", script, smol.url + "/v1", real_model, QUESTION))
    for message in (answers["whole"], answers["streamed"]):
        usage = message["usage_metadata"]
        assert (message["content"], usage["input_tokens"], usage["output_tokens"]) == plain
        assert message["response_metadata"]["finish_reason"] == "stop"
    assert answers["structured"] == {"city": {"name": "Paris"}, "continent": "Europe"}
    for message in (answers["call"], answers["streamed call"]):
        (call,) = message["tool_calls"]
        assert (call["name"], call["args"]) == ("City", {"name": "Paris"})
        assert call["id"]
    assert "Paris" in answers["after call"]["content"]


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
def test_guidellm(smol, client, tmp_path, route):
    requests, prompt, output = 6, 24, 8
    generated = smol.metric("vllm:generation_tokens_total")
    report = tmp_path / "report.json"
    client(
        *("guidellm", "run", "--disable-console-interactive"),
        *("--backend", f"kind=openai_http,target={smol.url},request_format={route}"),
        *("--profile", "kind=concurrent,streams=2"),
        *("--constraint", f"kind=max_requests,count={requests}"),
        *("--data", f"kind=synthetic_text,prompt_tokens={prompt},output_tokens={output}"),
        *("--output", f"kind=json,path={report}"),
    )
    (benchmark,) = json.loads(report.read_text())["benchmarks"]
    totals = benchmark["metrics"]["request_totals"]
    assert totals == {"successful": requests, "errored": 0, "incomplete": 0, "total": requests}
    assert smol.metric("vllm:generation_tokens_total") - generated == requests * output

    # guidellm sizes its prompts with the tokenizer of transformers.
    template = (
        len(smol.post("/tokenize", messages=[{"role": "user", "content": "a"}])["tokens"]) - 1
    )
    for request in benchmark["requests"]["successful"]:
        assert request["prompt_tokens"] == prompt + (template if route == CHAT else 0)
        assert request["output_tokens"] == output
        assert 0 < request["time_to_first_token_ms"] < 1000 * request["request_latency"]


@pytest.fixture(scope="module")
def evaluate(client, tmp_path_factory):
    """Runs lm-eval with a back end, and returns the responses by task."""
    tasks = tmp_path_factory.mktemp("tasks")
    write_tasks(tasks)

    def run(back_end, **settings):
        results = tmp_path_factory.mktemp("results")
        client(
            *("lm-eval", "run", "--model", back_end, "--device", "cpu", "--batch_size", 4),
            *("--model_args", ",".join(f"{name}={value}" for name, value in settings.items())),
            *("--include_path", tasks, "--tasks", ",".join(TASKS)),
            *("--log_samples", "--output_path", results),
        )
        return {name: read_responses(results, name) for name in TASKS}

    return run


@pytest.fixture(scope="module")
def reference(evaluate, real_model):
    responses = evaluate("hf", pretrained=real_model, dtype="float32", max_length=WINDOW)
    assert len(responses["choices"]) == sum(len(choices) for _, choices in CHOICES)
    assert {greedy for _, (_, greedy) in responses["choices"]} == {"True", "False"}
    assert len(responses["texts"]) == len(TEXTS)
    return responses


def evaluate_server(evaluate, server, **settings):
    # This back end keeps two tokens of its window in reserve.
    url = server.url + COMPLETIONS
    return evaluate("local-completions", base_url=url, max_length=WINDOW + 2, **settings)


def largest_error(server, responses, reference):
    """Of a log-likelihood, over the square root of its number of tokens."""

    def error(text, ours, theirs):
        return abs(float(ours) - float(theirs)) / math.sqrt(len(server.tokenize(text)))

    def pairs(task):
        for (asked, ours), (same, theirs) in zip(responses[task], reference[task], strict=True):
            assert asked == same
            yield asked[-1], ours, theirs

    errors = [error(text, ours[0], theirs[0]) for text, ours, theirs in pairs("choices")]
    errors += [error(*pair) for pair in pairs("texts")]
    print(f"The largest of {len(errors)} errors is {max(errors):.1e}")
    return max(errors)


def test_lm_eval_is_closer_to_float32_than_its_hf_back_end_in_bfloat16(
    smol, real_model, evaluate, reference
):
    assert len(smol.tokenize(TEXTS[-1])) > WINDOW
    responses = evaluate_server(evaluate, smol, model=real_model)
    narrow = evaluate("hf", pretrained=real_model, dtype="bfloat16", max_length=WINDOW)
    assert largest_error(smol, responses, reference) < largest_error(smol, narrow, reference)


def test_lm_eval_agrees_with_its_hf_back_end_in_float32(real_model, evaluate, reference):
    flags = ("--dtype", "float32", "--enable-tokenizer-info-endpoint")
    # Under this name lm-eval finds no tokenizer of its own, and must use the server's.
    with Server(real_model, *flags, "--served-model-name", "smol") as server:
        responses = evaluate_server(evaluate, server, model="smol")
        assert largest_error(server, responses, reference) < FLOAT32_TOLERANCE

    def decisions(of):
        return [greedy for _, (_, greedy) in of["choices"]], [text for _, text in of["openings"]]

    assert decisions(responses) == decisions(reference)
