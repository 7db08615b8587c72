"""Keeps schemathesis's requests from all ending at the same first checks."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    body = case.body
    if not isinstance(body, dict):
        return
    if isinstance(body.get("model"), str):
        del body["model"]  # No random name is served.
    if body.get("resumable") is True:
        del body["resumable"]  # Its stream would wait for more input.
    if case.path in ("/v1/messages", "/v1/responses"):
        # The other routes try the shared fields, few of whose random values fit the model.
        for name in case.operation.schema.raw_schema["components"]["schemas"]["Sampling"][
            "properties"
        ]:
            if name != "stream":
                body.pop(name, None)
        body.pop("chat_template", None)
        for name in ("max_tokens", "max_output_tokens"):
            if isinstance(body.get(name), int):
                body[name] = min(body[name], 8)
