"""A client of streaming input."""

from harness import COMPLETIONS, join_choices, parse


class Reader:
    """A streamed completion that is read an event at a time. A context manager."""

    def __init__(self, server, headers=None, **body):
        self.http = server.http
        request = self.http.build_request(
            "POST", COMPLETIONS, json={"stream": True, **body}, headers=headers
        )
        self.response = self.http.send(request, stream=True)
        assert self.response.status_code == 200, self.response.read()
        self._lines = filter(None, self.response.iter_lines())
        self.events = []
        self.error = None
        self.done = False
        self.tokens = 0  # With return_token_ids.
        self.finished = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()

    def read(self, until=lambda: False):
        while not self.done and not until():
            data = next(self._lines).removeprefix("data: ")
            if data == "[DONE]":
                self.done = True
                assert not list(self._lines)
            elif "error" in (event := parse(data)):
                self.error = event["error"]
            else:
                self.events.append(event)
                for choice in event["choices"]:
                    self.tokens += len(choice["token_ids"] or ())
                    self.finished += choice["finish_reason"] is not None
        return self


class Resumable(Reader):
    def __init__(self, server, headers=None, **body):
        super().__init__(server, headers, resumable=True, **body)
        self.input = self.response.headers["location"] + "/input"
        self._headers = headers

    def offer(self, **body):
        return self.http.post(self.input, json=body, headers=self._headers)

    def send(self, **body):
        response = self.offer(**body)
        assert response.status_code == 202, response.text

    def park(self, segments=1):
        return self.read(lambda: self.finished == segments)

    def segments(self):
        """Each as the choice of a whole reply, with the last `usage` that it came with."""
        groups = {}
        for event in self.events:
            for choice in event["choices"]:
                groups.setdefault(choice["segment"], []).append(event)
        assert list(groups) == list(range(len(groups)))
        return [
            {**join_choices(events)[0], "usage": events[-1].get("usage")}
            for events in groups.values()
        ]


def bits(choice):
    """What the promise covers."""
    return {k: choice[k] for k in ("text", "token_ids", "logprobs", "finish_reason", "stop_reason")}


def fresh_segments(server, bodies):
    """What each chunk must get: the reply to a fresh request on the kept context and the chunk."""
    kept, replies = [], []
    for body in bodies:
        prompt = kept + body["prompt"]
        alone = {**body, "prompt": prompt, "return_token_ids": True, "num_speculative_tokens": 0}
        replies.append(
            server.post(COMPLETIONS, **alone, cache_salt=str(prompt)[-999:])["choices"][0]
        )
        kept = prompt + replies[-1]["token_ids"][:-1]
    return [bits(reply) for reply in replies]


def drafts(segments):
    """Accepted and rejected draft tokens. It needs `continuous_usage_stats`."""
    details = [segment["usage"]["completion_tokens_details"] for segment in segments]
    return [
        sum(d[f"{kind}_prediction_tokens"] for d in details) for kind in ("accepted", "rejected")
    ]


WITH_USAGE = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
