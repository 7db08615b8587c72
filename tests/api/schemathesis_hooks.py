"""Keeps schemathesis's requests from all ending at the same first check."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    if not isinstance(case.body, dict):
        return
    if isinstance(case.body.get("model"), str):
        del case.body["model"]  # No random name is served.
    if case.body.get("resumable") is True:
        del case.body["resumable"]  # Its stream would wait for more input.
