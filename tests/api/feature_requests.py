"""The requests of a case of the feature matrix.

Each has all of the case's features that the API lets one request have. Where it refuses two
together, some requests have the one and some the other, and they share their steps.

Models and drafters are random, so each request is biased towards three letters. Then a drafter is
sometimes right and sometimes wrong.
"""

import json
import random
import re
import string

import jsonschema
from agents import MARKER, calls, schema_format, tool, without_ids
from feature_launch import LIMIT
from harness import CHAT
from resumable import Resumable, bits, fresh_segments

SHARED = "~" * 34
LETTERS = "[A-Z]{32}"
BUDGET = 9  # Tokens of reasoning.
LISTED = [300, 7]  # For logprob_token_ids.
ROOMS = (2, 13)  # The tokens that a prompt at the limit leaves.


def object_of(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


WORD = object_of(word={"type": "string", "pattern": f"^{LETTERS}$"})
BITS = {"type": "array", "items": {"enum": [0, 1]}, "minItems": 2, "uniqueItems": True}
ANSWER = object_of(**WORD["properties"], n=BITS)
CALL_REGEX = rf'<tool_call>\{{"name": "say", "arguments": \{{"word": "{LETTERS}"\}}\}}</tool_call>'


class Request:
    """`case` has this request's own features. With `room`, it ends at the length limit."""

    def __init__(self, case, index, room, plain, letters=3):
        self.case, self.index, self.room = case, index, room
        self.dice = random.Random(f"{index} {case}")
        self.letters = self.dice.sample(string.ascii_uppercase, letters)
        # The temperature divides the bias, which must still keep all other tokens out.
        self.strength = 45 if case.sampling == "temperature" else 30
        self.bias = dict.fromkeys(plain.tokenize("".join(self.letters)), self.strength)
        self.seed = self.dice.randrange(1 << 32)
        # The others are left to hit the cache, and to be complete.
        self.scores_prompt = case.logprobs == "prompt" and index % 3 == 1
        self.lists_scores = case.logprobs != "none" and index % 2 == 0
        self.stops = case.sampling == "stop" and index % 2 == 1

    def text(self, length):
        return "".join(self.dice.choices(self.letters, k=length))

    def sampling(self):
        first, second = self.letters[:2]
        ending = {"stop": [first + second, second + first]}
        if self.index == 3:
            ending = {"repetition_detection": {"max_pattern_size": 3, "min_count": 2}}
        return {
            # Several choices must be sampled, so they have the greedy token by another way.
            "greedy": {"temperature": 0} if self.case.n == 1 else {"top_k": 1},
            "temperature": {"temperature": 1.8},
            "truncation": {"top_k": 2, "top_p": 0.9, "min_p": 0.2},
            "penalties": {
                "repetition_penalty": 1.3,
                "frequency_penalty": 0.2,
                "presence_penalty": 0.5,
            },
            "bans": {"bad_words": [first + second, first * 3], "min_tokens": 2},
            "stop": ending | {"min_tokens": 2} if self.stops else {},
        }[self.case.sampling]

    def fields(self):
        spells_call = self.case.tools == "auto"
        constraint = {
            "none": {},
            "schema": {"response_format": schema_format(ANSWER)},
            "regex": {"structured_outputs": {"regex": CALL_REGEX if spells_call else LETTERS}},
        }[self.case.constraint]
        free = not constraint and self.case.tools == "none"
        common = {"seed": self.seed, "logit_bias": self.bias, "return_token_ids": True}
        if self.lists_scores:
            common["logprob_token_ids"] = LISTED
        return {**common, **constraint, "max_tokens": 44 if free else 110}

    def check_constraint(self, text):
        if self.case.constraint == "schema":
            jsonschema.validate(json.loads(text), ANSWER)
        elif self.case.constraint == "regex":
            assert re.fullmatch(LETTERS, text)
        else:
            assert set(text) <= set(self.letters)

    def is_whole(self):
        return not self.room and not self.stops


class Chat(Request):
    def __init__(self, case, index, room, plain, letters=3):
        super().__init__(case, index, room, plain, letters)
        text = SHARED + self.text(16)
        self.body = self.fields() | {"messages": [{"role": "user", "content": text}]}
        if case.logprobs != "none":
            self.body |= {"logprobs": True, "top_logprobs": 2}
        if self.scores_prompt:
            self.body["prompt_logprobs"] = 1
        if case.reasoning:
            self.body["thinking_token_budget"] = BUDGET
        if case.tools != "none":
            self.body |= {"tools": [tool("say", WORD, strict=True)], "tool_choice": case.tools}
            self.body["parallel_tool_calls"] = False
        if room:
            used = len(plain.post("/tokenize", **self.body)["tokens"])
            self.body["messages"][0]["content"] += self.text(LIMIT - room - used)
            self.body["max_tokens"] = None
        # Beside a schema, some requests call the tool and the others answer.
        may_answer = (case.tools, case.constraint) == ("auto", "schema")
        self.answers = case.tools == "none" or (may_answer and index % 4 != 1)
        if may_answer and self.answers:
            self.bias |= dict.fromkeys([MARKER["<tool_call>"], *plain.tokenize("<")], -100)
        elif case.tools == "auto" and case.constraint != "regex":
            self.bias[MARKER["<tool_call>"]] = self.strength + 30

    def ask(self, server, **fields):
        reply = server.post(CHAT, **self.body | fields)
        prompt = {key: reply.get(key) for key in ("prompt_token_ids", "prompt_logprobs")}
        return [without_ids(choice) | prompt for choice in reply["choices"]]

    def alone(self, plain, sampling):
        """Each choice is a request of its own."""
        return [
            self.ask(plain, **sampling, seed=self.seed + i)[0] | {"index": i}
            for i in range(self.case.n)
        ]

    def together(self, server):
        return self.ask(server, **self.sampling(), n=self.case.n)

    def check(self, choices):
        for choice in choices:
            message, prompt = choice["message"], choice["prompt_token_ids"]
            if self.case.logprobs != "none":
                tops = [len(token["top_logprobs"]) for token in choice["logprobs"]["content"]]
                listed = [len({token, *LISTED}) for token in choice["token_ids"]]
                assert tops == (listed if self.lists_scores else [2] * len(listed))
            assert len(choice["prompt_logprobs"] or ()) == len(prompt) * self.scores_prompt
            if self.room and not self.stops:
                assert choice["finish_reason"] == "length"
                assert len(prompt) + len(choice["token_ids"]) == LIMIT
            if not self.is_whole():
                continue
            assert bool(message["reasoning"]) == self.case.reasoning
            assert not self.case.reasoning or choice["token_ids"][BUDGET] == MARKER["</think>"]
            if self.answers:
                self.check_constraint(message["content"])
            else:
                ((name, arguments),) = calls(message)
                assert (name, choice["finish_reason"]) == ("say", "tool_calls")
                jsonschema.validate(arguments, WORD)


class Segments(Request):
    """A resumable completion with two chunks."""

    def __init__(self, case, index, room, plain):
        super().__init__(case, index, room, plain)
        fields = self.fields() | {"logprobs": None if case.logprobs == "none" else 2}
        fields["max_tokens"] = min(fields["max_tokens"], 60)
        first = fields | {"prompt": plain.tokenize(SHARED + self.text(24))}
        second = fields | {"prompt": plain.tokenize(self.text(5))}
        if room:
            first["max_tokens"] = 4
            kept = len(first["prompt"]) + 3
            second |= {"prompt": plain.tokenize(self.text(LIMIT - room - kept)), "max_tokens": room}
        self.chunks = [first, second]

    def alone(self, plain, sampling):
        return fresh_segments(plain, [chunk | sampling for chunk in self.chunks])

    def together(self, server):
        first, second = (chunk | self.sampling() for chunk in self.chunks)
        with Resumable(server, **first) as stream:
            stream.send(**second, final=True)
            return [bits(segment) for segment in stream.read().segments()]

    def check(self, segments):
        for segment in segments:
            assert bool(segment["logprobs"]) == (self.case.logprobs != "none")
            if self.is_whole():
                self.check_constraint(segment["text"])
        if self.room and not self.stops:
            assert [len(segment["token_ids"]) for segment in segments] == [4, self.room]


def requests_of(case, plain):
    kinds = [(Chat, case)]
    if case.tools == "required" and case.constraint != "none":
        kinds = [(Chat, case._replace(tools="none")), (Chat, case._replace(constraint="none"))]
    if case.streaming_input:
        kinds.insert(0, (Segments, case._replace(tools="none", reasoning=False, n=1)))
    rooms = [None] * 4 + [*ROOMS] * case.at_limit
    requests = [kind(own, i, room, plain) for i, room in enumerate(rooms) for kind, own in kinds]
    if case.drafter == "self":  # A model's own copy is seldom wrong, so it needs more chances.
        requests += [Chat(kinds[-1][1]._replace(n=1), i, None, plain, 26) for i in range(6, 14)]
    if (case.tools, case.constraint) == ("auto", "none"):
        # A neural drafter sees only the first token's mask. Within a call, the bias makes its next
        # token the opening marker, where the draft is cut. So long drafts need a chat with no tool.
        # It goes first, since that request also runs alone, with all of a step's rows to itself.
        requests.insert(0, Chat(case._replace(tools="none"), 14, None, plain))
    return requests
