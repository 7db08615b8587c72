"""Sends a case, and reduces its reply to what the promise covers, in one form whether it came
whole or as a stream."""

import asyncio
import json
from contextlib import closing
from typing import Any

from .cases import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Case
from .client import Client, Json, Response, encode, expect

Reply = list[Json]  # Its choices, segments or turns.

# Random, or there only to put a stream together.
UNPROMISED = {"id", "call_id", "signature", "index", "segment"}


def essence(value: Any) -> Any:
    """Also drops what is empty, which a stream leaves out."""
    if isinstance(value, list):
        return [essence(item) for item in value] if value and isinstance(value[0], dict) else value
    if not isinstance(value, dict):
        return value
    kept = ((k, v) for k, v in value.items() if k not in UNPROMISED and v not in (None, "", []))
    return {k: v if k == "logprobs" else essence(v) for k, v in kept}


def extend(total: Json, part: Json) -> None:
    """Adds a streamed piece to a sum: texts and lists grow, and other values are set."""
    for key, value in part.items():
        if key == "tool_calls":
            calls = total.setdefault(key, [])
            for call in value:
                calls += [{}] * (call["index"] == len(calls))
                extend(calls[call["index"]], call)
        elif isinstance(value, dict):
            total[key] = total.get(key) or {}
            extend(total[key], value)
        elif total.get(key) is None:
            total[key] = value
        elif isinstance(value, str | list):
            total[key] += value


def join_choices(events: list[Any]) -> Json:
    expect(events.pop() is None, "a stream lacks [DONE]")
    choices: dict[int, Json] = {}
    for event in events:
        expect("error" not in event, f"a stream failed: {event}")
        for choice in event["choices"]:
            if "delta" in choice:
                choice["message"] = choice.pop("delta")
            extend(choices.setdefault(choice.get("segment", choice["index"]), {}), choice)
    return {"choices": [choices[i] for i in range(len(choices))], "usage": events[-1]["usage"]}


def join_response(events: list[Any]) -> Json:
    endings = ("response.completed", "response.incomplete")
    expect(events[-1]["type"] in endings, f"a stream failed: {events[-1]}")
    expect(all(e["sequence_number"] == i for i, e in enumerate(events)), "an event is missing")
    whole: Json = events[-1]["response"]
    texts = [
        item.get("arguments") or "".join(part["text"] for part in item.get("content", []))
        for item in whole["output"]
    ]
    deltas = "".join(event.get("delta", "") for event in events)
    expect(deltas == "".join(texts), f"the deltas add up to {deltas!r}, not {texts}")
    return whole


def join_message(events: list[Any]) -> Json:
    expect(events[-1]["type"] == "message_stop", f"a stream failed: {events[-1]}")
    blocks: list[Json] = []
    for event in events[1:-2]:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            extend(blocks[-1], {k: v for k, v in event["delta"].items() if k != "type"})
    for block in blocks:
        try:
            block["input"] = json.loads(block.pop("partial_json", ""))
        except ValueError:
            continue  # Not a call, or one that was cut off.
    return {**events[-2], **events[-2]["delta"], "content": blocks}


def assemble(path: str, response: Response) -> Json:
    """A whole reply, or a stream in the form of one."""
    if response.headers["content-type"] == "application/json":
        return response.json()
    join = {RESPONSES: join_response, MESSAGES: join_message}.get(path, join_choices)
    return join(response.events())


def promised(path: str, whole: Json) -> Reply:
    if path in (COMPLETIONS, CHAT):
        parts, count = whole["choices"], whole["usage"]["completion_tokens"]
        expect(all(part["finish_reason"] for part in parts), "a choice has no end")
    else:
        keys = ("output", "status", "content", "stop_reason", "token_ids")
        parts, count = [{key: whole.get(key) for key in keys}], whole["usage"]["output_tokens"]
    expect(sum(len(part["token_ids"]) for part in parts) == count, "usage counts other tokens")
    return [essence({**part, "prompt_token_ids": None}) for part in parts]


def streamed(case: Case) -> Json:
    counted = case.path in (COMPLETIONS, CHAT)
    return {"stream": True, **({"stream_options": {"include_usage": True}} if counted else {})}


async def ask(client: Client, case: Case, manner: Json) -> Reply:
    """`manner` has fields that must not change the reply."""
    body = {**case.body, **manner}
    whole = assemble(case.path, await client.post(case.path, body))
    reply = promised(case.path, whole)
    if case.sequel and whole["store"]:
        url = f"{RESPONSES}/{whole['id']}"
        expect((await client.get(url)).json() == whole, "a stored response has changed")
        body |= {"input": case.sequel, "previous_response_id": whole["id"]}
        reply += promised(case.path, assemble(case.path, await client.post(case.path, body)))
        (await client.exchange(encode("DELETE", url))).having(200)
    return reply


async def feed(client: Client, case: Case, manner: Json, pause: float) -> Reply:
    """Sends the case's chunks as streaming input."""
    body = {**case.body, **manner, **streamed(case), "resumable": True}
    with closing(await client.send(encode("POST", case.path, body))) as connection:
        head = (await connection.read_head()).having(200)
        chunks: list[Json] = [{"prompt": tokens} for tokens in case.chunks]
        for chunk in [*chunks, {"final": True}]:
            await asyncio.sleep(pause)
            (await client.post(head.headers["location"] + "/input", chunk)).having(202)
        return promised(case.path, assemble(case.path, await connection.read_body(head)))


async def ask_plainly(client: Client, case: Case) -> Reply:
    """Whole, and each segment of streaming input as a fresh request on the kept context."""
    reply = await ask(client, case, {})
    context = case.body.get("prompt", [])
    for chunk in case.chunks:
        context = context + reply[-1]["token_ids"][:-1] + chunk
        reply += await ask(client, case, {"prompt": context})
    return reply
