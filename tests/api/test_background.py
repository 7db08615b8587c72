"""Responses that run without a connection."""

import contextlib
import signal

import openai
import pytest
from agents import NGRAM
from dialects import RESPONSES, named_events, whole
from harness import TINY, Server, parse, wait_for
from openapi import conforming
from ranks import local_ranks, signal_ranks

ASK = {"input": "a b a b a b", "seed": 3, "max_output_tokens": 60, "ignore_eos": True}
ASK |= {"return_token_ids": True}
ONE = RESPONSES + "/{id}"


@pytest.fixture(scope="module")
def keyed():
    flags = ("--api-key", "mine", "other", "--max-num-queued-reqs", 4, "--threads", 1, *NGRAM)
    with Server(TINY, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as started:
        started.http.headers["authorization"] = "Bearer mine"
        yield started


@contextlib.contextmanager
def stalled(server):
    """No request makes progress, since the worker is stopped."""
    workers = local_ranks(server)
    signal_ranks(server, workers, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_ranks(server, workers, signal.SIGCONT)
        wait_for(lambda: server.http.get("/load").json()["server_load"] == 0)


def retrieve(server, response):
    return conforming(server.http.get(f"{RESPONSES}/{response['id']}"), ONE)


def ended(server, response):
    wait_for(lambda: retrieve(server, response)["status"] not in ("queued", "in_progress"))
    return retrieve(server, response)


def events_in(lines):
    return (parse(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def test_it_gives_the_reply_of_an_ordinary_request_and_can_be_continued(keyed):
    few = {"allowed_token_ids": [70, 71]}
    queued = whole(keyed, RESPONSES, **ASK, **few, background=True)
    assert (queued["status"], queued["output"], queued["background"]) == ("queued", [], True)
    done = ended(keyed, queued)
    plain = whole(keyed, RESPONSES, **ASK, **few, num_speculative_tokens=0)
    assert (done["status"], done["token_ids"]) == (plain["status"], plain["token_ids"])
    drafts = done["usage"]["output_tokens_details"]
    assert min(drafts["accepted_prediction_tokens"], drafts["rejected_prediction_tokens"]) > 0

    first, second = (
        whole(keyed, RESPONSES, **ASK, previous_response_id=r["id"]) for r in (done, plain)
    )
    assert first["prompt_token_ids"] == second["prompt_token_ids"]
    assert keyed.post(f"{RESPONSES}/{done['id']}/cancel") == done
    assert "synchronous" in keyed.refusal(f"{RESPONSES}/{plain['id']}/cancel")["message"]
    assert keyed.http.get(f"{RESPONSES}/{done['id']}?stream=true").status_code == 400


def test_a_stream_outlives_its_connection_and_resumes_at_any_event(keyed):
    body = {**ASK, "background": True, "stream": True}
    with stalled(keyed), keyed.http.stream("POST", RESPONSES, json=body) as stream:
        created = next(events_in(stream.iter_lines()))
    assert (created["type"], created["response"]["status"]) == ("response.created", "queued")

    def resumed(after):
        response = keyed.openai("mine").responses.with_raw_response.retrieve(
            created["response"]["id"], stream=True, starting_after=after
        )
        return list(events_in(response.http_response.iter_lines()))

    events = [created, *resumed(0)]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[-1]["response"] == retrieve(keyed, created["response"])
    assert events[-1]["response"]["token_ids"] == whole(keyed, RESPONSES, **ASK)["token_ids"]
    assert (resumed(4), resumed(len(events))) == (events[5:], [])

    followed = named_events(keyed, RESPONSES, **ASK, background=True)
    assert [event["sequence_number"] for event in followed] == list(range(len(followed)))
    assert followed[-1]["response"]["token_ids"] == events[-1]["response"]["token_ids"]


def test_only_its_own_client_can_see_or_cancel_it(keyed):
    body = {**ASK, "max_output_tokens": 2000, "background": True, "stream": True}
    generated = keyed.metric("vllm:generation_tokens_total")
    with stalled(keyed), keyed.http.stream("POST", RESPONSES, json=body) as stream:
        events = events_in(stream.iter_lines())
        queued = next(events)["response"]
        theirs = keyed.openai("other").responses
        for attempt in (theirs.retrieve, theirs.cancel, theirs.delete):
            with pytest.raises(openai.NotFoundError):
                attempt(queued["id"])
        assert retrieve(keyed, queued) == queued
        early = keyed.refusal(RESPONSES, input="a", previous_response_id=queued["id"])
        assert "still running" in early["message"]

        assert keyed.openai("mine").responses.cancel(queued["id"]).status == "cancelled"
        (last,) = events
    assert last["sequence_number"] == 1
    assert last["response"] == retrieve(keyed, queued) == {**queued, "status": "cancelled"}
    assert keyed.metric("vllm:generation_tokens_total") - generated < 10


def test_the_queue_bounds_them_and_deleting_one_ends_it(keyed):
    with stalled(keyed):
        admitted = [whole(keyed, RESPONSES, **ASK, background=True) for _ in range(4)]
        keyed.refusal(RESPONSES, 503, **ASK, background=True)
        keyed.openai("mine").responses.delete(admitted[0]["id"])
    assert keyed.http.get(f"{RESPONSES}/{admitted[0]['id']}").status_code == 404
    assert {ended(keyed, response)["status"] for response in admitted[1:]} == {"incomplete"}


def test_a_failure_is_stored(keyed):
    dead_end = {"guided_regex": "Q{40}Z", "allowed_token_ids": keyed.tokenize("Q")}
    for fields, words in ((dead_end, "left no token"), ({"guided_regex": "("}, "guided_regex")):
        failed = ended(keyed, whole(keyed, RESPONSES, input="Hi", background=True, **fields))
        assert failed["status"] == "failed"
        assert words in failed["error"]["message"]


def test_what_could_not_be_stored_is_refused(keyed):
    assert keyed.refusal(RESPONSES, **ASK, background=True, store=False)["param"] == "background"
    for query in ("stream=1", "stream=true&starting_after=x"):
        assert keyed.http.get(f"{RESPONSES}/any?{query}").status_code == 400


def test_the_server_ends_cleanly_while_one_runs_and_bounds_their_scores():
    flags = ("--threads", 1, "--max-logprobs", -1)
    with Server(TINY, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as server:
        body = {**ASK, "max_output_tokens": 2000, "background": True}
        assert server.refusal(RESPONSES, **body, top_logprobs=80)["param"] == "max_output_tokens"
        for _ in range(20):
            whole(server, RESPONSES, **body)


def test_those_who_follow_a_stream_cannot_take_every_connection():
    flags = ("--threads", 1, "--max-connections", 8, "--api-key", "mine", "other")
    with Server(TINY, *flags, VLLM_ENABLE_RESPONSES_API_STORE="1") as server:
        server.http.headers["authorization"] = "Bearer mine"
        body = {**ASK, "background": True, "stream": True}
        with stalled(server), contextlib.ExitStack() as stack:
            first = stack.enter_context(server.http.stream("POST", RESPONSES, json=body))
            events = events_in(first.iter_lines())
            path = f"{RESPONSES}/{next(events)['response']['id']}?stream=true"
            followers = [stack.enter_context(server.http.stream("GET", path)) for _ in range(6)]
            assert [follower.status_code for follower in followers] == [200] * 5 + [503]
