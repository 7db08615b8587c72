"""What is asked. A case's number fixes all that its reply may depend on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from .client import Json
from .server import CONTEXT, MARKERS, TOKENS

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"

WORDS = ["the", "a", "of", "and", "to", "in", "is", "on", "été", "水", "🙂", "42"]
# Of each kind of constraint. Together they are more than the 256 that the server keeps compiled.
VARIANTS = 80
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@dataclass(frozen=True)
class Case:
    path: str
    body: Json
    chunks: list[list[int]] = field(default_factory=list)  # Of streaming input.
    sequel: str | None = None  # The input of a response that continues this one.


def tokens(dice: Random, count: int) -> list[int]:
    return [dice.randrange(3, TOKENS) for _ in range(count)]


def words(dice: Random, most: int) -> str:
    return " ".join(dice.choices(WORDS, k=dice.randint(1, most)))


def prompt(dice: Random) -> list[int]:
    """Most begin with a part of one of three texts."""
    shared = tokens(Random(dice.randrange(3)), dice.choice([0, 20, 40, 70]))
    return shared + tokens(dice, dice.randint(1, 20))


def conversation(dice: Random) -> list[Json]:
    turns = [("user", words(Random(dice.randrange(3)), 16)), ("assistant", words(dice, 3))]
    turns = [*dice.choice([[], turns]), ("user", words(dice, 6))]
    return [{"role": role, "content": text} for role, text in turns]


def sampling(dice: Random) -> Json:
    options: list[Json] = [
        {"temperature": 0},
        {"temperature": 0, "repetition_penalty": 1.2},
        {"temperature": 1},
        {"temperature": 0.7, "top_p": 0.9},
        {"temperature": 1.5, "top_k": 20, "min_p": 0.02},
        {"temperature": 0.8, "presence_penalty": 0.5, "frequency_penalty": 0.3},
        {"temperature": 1, "logit_bias": {"2": 9}, "min_tokens": 3},  # 2 ends a reply.
    ]
    return {**dice.choice(options), "seed": dice.getrandbits(48), "return_token_ids": True}


def length(dice: Random) -> int:
    return dice.randint(3, dice.choice([8, 16, 40]))


def schema(dice: Random) -> Json:
    properties = {
        "n": {"type": "integer", "minimum": 0, "maximum": 1 + dice.randrange(VARIANTS)},
        "s": {"type": "string", "maxLength": 3},
    }
    return {"type": "object", "properties": properties, "required": ["n", "s"]}


def constraint(dice: Random) -> Json:
    variant = dice.randrange(VARIANTS)
    kinds: list[Json] = [
        {"json": schema(dice)},
        {"json_object": True},
        {"regex": f"[a-z ]{{2,{4 + variant}}}\\."},
        {"choice": [f"the answer is {variant}", "the answer is in the question"]},
        {"grammar": f'root ::= "(" root ")" | "{variant}" ("+" root)?'},
    ]
    return {"structured_outputs": dice.choice(kinds)}


def completion(dice: Random, **fields: object) -> Case:
    body = {"prompt": prompt(dice), "max_tokens": length(dice), **sampling(dice)}
    return Case(COMPLETIONS, {**body, "logprobs": dice.choice([None, 0, 2]), **fields})


def chat(dice: Random, **fields: object) -> Case:
    body = {"messages": conversation(dice), "max_tokens": length(dice), **sampling(dice)}
    scores = dice.choice([{}, {"logprobs": True, "top_logprobs": 1}])
    return Case(CHAT, {**body, **scores, **NO_THINKING, **fields})


def response(dice: Random, sequel: str | None = None, **fields: object) -> Case:
    body = {"input": conversation(dice), "max_output_tokens": length(dice), **sampling(dice)}
    scores = {"top_logprobs": dice.randrange(2)}
    return Case(RESPONSES, {**body, **scores, **NO_THINKING, **fields}, sequel=sequel)


def message(dice: Random, **fields: object) -> Case:
    body = {"messages": conversation(dice), "max_tokens": length(dice), **sampling(dice)}
    return Case(MESSAGES, {**body, "thinking": {"type": "disabled"}, **fields})


def tool_call(dice: Random) -> Case:
    function = {"name": "f", "parameters": schema(dice), "strict": True}
    # Left alone, the model never opens a call.
    eager = {"logit_bias": {str(TOKENS + MARKERS.index("<tool_call>")): 100}}
    choice = dice.choice(["required", "auto", {"type": "function", "function": {"name": "f"}}])
    tools = [{"type": "function", "function": function}]
    one = {"parallel_tool_calls": False, "max_tokens": 70, **(eager if choice == "auto" else {})}
    return chat(dice, tools=tools, tool_choice=choice, **one)


def response_call(dice: Random) -> Case:
    tools = [{"type": "function", "name": "f", "parameters": schema(dice)}]
    choice = {"type": "function", "name": "f"}
    return response(dice, tools=tools, tool_choice=choice, max_output_tokens=70)


def message_call(dice: Random) -> Case:
    tools = [{"name": "f", "input_schema": schema(dice)}]
    return message(dice, tools=tools, tool_choice={"type": "tool", "name": "f"}, max_tokens=70)


def reasoning(dice: Random) -> Case:
    thinking = {"chat_template_kwargs": {}, "thinking_token_budget": dice.randint(1, 8)}
    return chat(dice, max_tokens=24, **thinking, **dice.choice([{}, constraint(dice)]))


def to_the_limit(dice: Random) -> Case:
    room = dice.randint(1, 12)
    text = tokens(Random(0), 200) + tokens(dice, CONTEXT - 200 - room)
    return completion(dice, prompt=text, max_tokens=room, min_tokens=0, ignore_eos=True)


def streaming_input(dice: Random) -> Case:
    body = completion(dice, max_tokens=dice.randint(3, 8), **dice.choice([{}, constraint(dice)]))
    chunks = [tokens(dice, dice.randint(1, 20)) for _ in range(dice.randint(1, 3))]
    return Case(COMPLETIONS, body.body, chunks)


def repeating(dice: Random) -> Case:
    rule = {"max_pattern_size": 4, "min_count": dice.randint(2, 3)}
    return completion(dice, allowed_token_ids=tokens(dice, 3), repetition_detection=rule)


def bulky(dice: Random) -> Case:
    """Its stream is several times what a narrow connection holds."""
    wide = {"logprobs": True, "top_logprobs": 20, "n": 4, "temperature": 1}
    return chat(dice, **wide, max_tokens=50, ignore_eos=True)


KINDS: list[Callable[[Random], Case]] = [
    completion,
    chat,
    response,
    message,
    lambda dice: completion(dice, prompt=words(dice, 12), stop=["e ", "an"], bad_words=["the"]),
    lambda dice: completion(dice, prompt=[prompt(dice), prompt(dice)]),
    lambda dice: completion(dice, prompt=tokens(dice, 12), echo=True, logprobs=1),
    lambda dice: completion(dice, logprobs=0, logprob_token_ids=tokens(dice, 3)),
    repeating,
    lambda dice: completion(dice, **constraint(dice)),
    lambda dice: chat(dice, **constraint(dice)),
    lambda dice: chat(dice, n=dice.randint(2, 3), temperature=1),
    lambda dice: response(dice, None, **constraint(dice)),
    lambda dice: message(dice, **constraint(dice)),
    lambda dice: response(dice, sequel=words(dice, 4), max_output_tokens=6),
    tool_call,
    lambda dice: dice.choice([response_call, message_call])(dice),
    reasoning,
    to_the_limit,
    streaming_input,
]


def case(number: int) -> Case:
    """Those below zero are bulky."""
    return (bulky if number < 0 else KINDS[number % len(KINDS)])(Random(number))
