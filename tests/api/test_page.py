"""The web page. All but the first test drive it in headless Chromium, in the full suite.

Set LOCKSTEP_SCREENSHOTS to a folder to keep pictures of it.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from agents import NGRAM, auto_tools, force, tool
from harness import PATIENCE, ROOT, Server

HTML = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>&amp;</b>'


def test_every_file_of_the_page_is_in_the_binary(server):
    folder = ROOT / "src" / "server" / "page"
    assert server.http.get("/").content == (folder / "index.html").read_bytes()
    for file in folder.iterdir():
        response = server.http.get(f"/page/{file.name}")
        assert response.content == file.read_bytes()
        assert "default-src 'self'" in response.headers["content-security-policy"]
    assert server.http.get("/page/absent.js").status_code == 404


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


class Visit:
    """One tab. It must raise no error, and ask only its own server for anything."""

    def __init__(self, browser, server, width=1200, height=720, **options):
        from playwright.sync_api import expect

        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.expect = lambda selector: expect(self.page.locator(selector).last)
        self.faults = []
        self.requests = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda request: self.requests.append(request))
        self.url = server.url
        self.page.goto(server.url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.page.title() == "Lockstep"
        self.page.close()
        assert not self.faults
        assert all(request.url.startswith(self.url + "/") for request in self.requests)

    def chats(self):
        return [r.post_data_json for r in self.requests if r.url.endswith("/chat/completions")]

    def amend(self, **fields):
        """Adds fields to the page's next request."""

        def forward(route):
            route.continue_(post_data=json.dumps({**route.request.post_data_json, **fields}))

        self.page.route("**/chat/completions", forward, times=1)

    def configure(self, **settings):
        self.page.get_by_text("Settings").click()
        for name, value in settings.items():
            self.page.fill(f"[name={name}]", str(value))

    def say(self, text):
        replies = self.page.locator(".reply").count()
        self.page.fill("#message", text)
        self.page.press("#message", "Enter")
        self.expect(f".reply >> nth={replies} >> button").to_be_visible()

    def picture(self, name):
        if folder := os.environ.get("LOCKSTEP_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png")


@pytest.fixture(scope="module")
def agent(browser, marked):
    flags = ("--reasoning-parser", "qwen3", *auto_tools("hermes"), "--served-model-name", HTML)
    raw = ("--structured-outputs-config", '{"enable_in_reasoning": true}')
    with Server(*marked, *NGRAM, *flags, *raw) as started:
        yield started


@pytest.mark.full
def test_markup_from_the_user_and_the_model_stays_text(browser, agent):
    call = json.dumps({"name": "show", "arguments": {"html": HTML}})
    text = f"<think>{HTML}</think>{HTML}<tool_call>{call}</tool_call>"
    with Visit(browser, agent, width=360) as visit:
        visit.configure(tools=json.dumps([tool("show")]), max_tokens=500)
        visit.amend(**force(text))
        visit.say(HTML)

        for selector in ["#model", ".said .text", ".reasoning .text", ".content"]:
            assert visit.page.text_content(selector) == HTML
        assert json.loads(visit.page.text_content(".call code")) == {"html": HTML}
        assert visit.page.locator("#model *, .text :not(mark)").count() == 0
        assert visit.page.locator(".content mark").count() > 0
        assert visit.page.evaluate("document.documentElement.scrollWidth") == 360
        visit.picture("narrow")

        visit.expect("#message-label").to_have_text("Result of show")
        visit.amend(max_tokens=3, ignore_eos=True)
        visit.say("shown")
        *_, said, result = visit.chats()[-1]["messages"]
        assert result == {
            "role": "tool",
            "tool_call_id": said["tool_calls"][0]["id"],
            "content": "shown",
        }


@pytest.mark.full
def test_the_tinted_tokens_are_the_accepted_drafts(browser, agent):
    accepted = "vllm:spec_decode_num_accepted_tokens_total"
    before = agent.metric(accepted)
    with Visit(browser, agent) as visit:
        visit.amend(allowed_token_ids=agent.tokenize("a b c"), max_tokens=100, seed=1)
        visit.say("a b c")
        drafted = agent.metric(accepted) - before
        assert 0 < drafted < 99
        assert visit.page.locator(".reply mark").count() == drafted
        visit.expect(".figures").to_contain_text(f"100 tokens · {drafted:.0f} drafted")
        visit.expect("#acceptance li").to_contain_text("%")
        assert 1 < visit.page.locator("#acceptance li").count() <= 5


@pytest.mark.full
def test_a_rerun_tells_equal_replies_from_different_ones(browser, agent):
    with Visit(browser, agent) as visit:
        visit.configure(max_tokens=30, temperature=1)
        visit.amend(seed=5)
        visit.say("Hello")
        visit.page.click(".reply button")
        visit.expect(".verdict").to_contain_text("Identical: all 30 tokens")
        assert visit.chats()[-1].items() >= {"seed": 5, "num_speculative_tokens": 0}.items()

        visit.amend(seed=6)
        visit.page.click(".reply button")
        visit.expect(".verdict").to_contain_text("Different from token 1 on")


@pytest.mark.full
def test_a_refused_message_is_explained_and_kept(browser, agent):
    with Visit(browser, agent) as visit:
        visit.configure(max_tokens=10**6)
        visit.page.fill("#message", "Hello")
        visit.page.click("#send")
        visit.expect("#problem").to_contain_text("maximum context length")
        visit.expect("#message").to_have_value("Hello")
        visit.expect("#welcome").to_be_visible()


@pytest.mark.full
def test_a_key_a_chat_and_a_rerun_need_only_the_keyboard(browser, marked):
    limit = ("--override-generation-config", '{"max_new_tokens": 20}')
    with Server(*marked, *limit, "--api-key", "sesame") as server, Visit(browser, server) as visit:
        keyboard = visit.page.keyboard
        visit.expect("#key").to_be_focused()
        keyboard.type("wrong\n")
        visit.expect("#problem").to_contain_text("did not accept that key")
        keyboard.press("Control+a")
        keyboard.type("sesame\n")
        visit.expect("#message").to_be_focused()
        keyboard.type("Hello\n")
        visit.expect(".reply button").to_be_visible()
        keyboard.press("Shift+Tab")
        keyboard.press("Enter")
        visit.expect(".verdict").to_contain_text("Identical")


@pytest.mark.full
def test_the_example_is_mostly_drafted_on_a_real_model(browser, real_model):
    name = ("--served-model-name", "HuggingFaceTB/SmolLM2-135M-Instruct")
    with Server(real_model, *name) as server, Visit(browser, server, height=600) as visit:
        visit.picture("welcome")
        visit.amend(seed=1)
        visit.page.click("#example")
        visit.page.click(".reply button", timeout=PATIENCE * 1000)
        visit.expect(".verdict").to_contain_text("Identical")
        figures = visit.page.text_content(".figures")
        tokens, drafted = map(int, re.match(r"(\d+) tokens · (\d+) drafted", figures).groups())
        assert tokens / 2 < drafted < tokens
        visit.expect("#throughput").to_have_text(re.compile(r"\d+"))
        visit.picture("page")
        visit.page.emulate_media(color_scheme="dark")
        visit.picture("dark")
