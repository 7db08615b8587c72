// Ties the forms to the conversation. One request is under way at a time.

import { Client } from "./client.js";
import { followMetrics } from "./gauges.js";
import { REPLY_FIELDS, Reply } from "./reply.js";
import { ReplyView, saidElement } from "./turns.js";

const EXAMPLE = `Correct the spelling of this text:

The library will be closed on Monday while the heating is repared. Books that are due that day \
may be left in the box by the main door, and no fines will be charged. The reading group will meet \
in the town hall instead, at the usuall time. We are sorry for the trouble.`;

const byId = (id) => document.getElementById(id);
const client = new Client();
let messages = [];
let unanswered = []; // The last reply's tool calls that have no result yet.
let underWay = null; // An AbortController.

function report(error) {
  const needsKey = error?.status === 401;
  const text = needsKey ? client.key && "The server did not accept that key." : error?.message;
  byId("problem").textContent = text ?? "";
  byId("problem").hidden = !text;
  if (!needsKey) return;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function refreshControls() {
  byId("send").textContent = underWay ? "Stop" : "Send";
  byId("message-label").textContent = unanswered.length ? `Result of ${unanswered[0].name}` : "Message";
  // Not `disabled`, which would take the keyboard's focus away.
  for (const button of document.querySelectorAll("#clear, .reply button")) {
    button.setAttribute("aria-disabled", Boolean(underWay));
  }
}

// Changes the conversation, and keeps its end in view unless the reader has scrolled away.
function keepingUp(change) {
  const turns = byId("turns");
  const atEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
  change();
  if (atEnd) turns.scrollTop = turns.scrollHeight;
}

function requestFor(conversation) {
  const { system, temperature, max_tokens, tools, required } = Object.fromEntries(
    new FormData(byId("settings")),
  );
  const request = {
    ...REPLY_FIELDS,
    messages: system ? [{ role: "system", content: system }, ...conversation] : conversation,
    temperature: temperature ? Number(temperature) : undefined,
    max_tokens: max_tokens ? Number(max_tokens) : undefined,
  };
  if (!tools.trim()) return request;
  try {
    request.tools = JSON.parse(tools);
  } catch (error) {
    throw new Error(`The tools in the settings are not JSON: ${error.message}`);
  }
  if (required && conversation.at(-1).role === "user") request.tool_choice = "required";
  return request;
}

// Streams into `reply`, until its end or the Stop button. Returns whether it is whole.
async function generate(request, reply, onPieces) {
  underWay = new AbortController();
  report(null);
  refreshControls();
  try {
    for await (const event of client.chat(request, underWay.signal)) {
      const pieces = reply.add(event, performance.now());
      keepingUp(() => onPieces?.(pieces));
    }
    return true;
  } catch (error) {
    if (error.name !== "AbortError") report(error);
    return false;
  } finally {
    underWay = null;
    refreshControls();
  }
}

async function rerun(request, seed, view) {
  if (underWay) return;
  const plain = new Reply();
  keepingUp(() => view.note("Running again with the same seed…"));
  const whole = await generate({ ...request, seed, num_speculative_tokens: 0 }, plain);
  keepingUp(() => (whole ? view.compare(plain) : view.note("")));
}

// Returns the reply, or nothing if none began.
async function answer(request) {
  const reply = new Reply();
  const view = new ReplyView(reply);
  byId("turns").append(view.element);
  view.element.scrollIntoView({ block: "nearest" });
  const whole = await generate(request, reply, (pieces) => view.show(pieces));
  if (reply.tokens.length === 0) return view.element.remove();

  keepingUp(() => (whole ? view.offerRerun(() => rerun(request, reply.seed, view)) : view.note("Stopped.")));
  byId("announcement").textContent = reply.content;
  if (!whole || reply.finishReason === "length") reply.calls = []; // Their arguments may be cut short.
  return reply;
}

async function send(text) {
  const [call, ...otherCalls] = unanswered;
  const said = call ? { role: "tool", tool_call_id: call.id } : { role: "user" };
  const conversation = [...messages, { ...said, content: text }];
  const request = requestFor(conversation);
  const element = saidElement(call ? `Result of ${call.name}` : "You", text);
  byId("turns").append(element);
  byId("message").value = "";

  if (otherCalls.length > 0) {
    [messages, unanswered] = [conversation, otherCalls];
    return;
  }
  const reply = await answer(request);
  if (reply) {
    [messages, unanswered] = [[...conversation, reply.message], reply.calls];
  } else {
    // The text goes back, to be mended or sent again.
    element.remove();
    byId("message").value = [text, byId("message").value].filter(Boolean).join("\n");
  }
}

async function connect() {
  byId("model").textContent = await client.model();
  byId("key-form").hidden = true;
  report(null);
  byId("message").focus();
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("message").value;
  if (underWay) underWay.abort();
  else if (text.trim()) send(text).then(refreshControls, report);
});
byId("message").addEventListener("keydown", (event) => {
  if (event.key === "Escape") underWay?.abort();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!underWay) byId("composer").requestSubmit();
});
byId("example").addEventListener("click", () => {
  byId("message").value = EXAMPLE;
  byId("message").focus();
  byId("composer").requestSubmit();
});
byId("clear").addEventListener("click", () => {
  if (underWay) return;
  [messages, unanswered] = [[], []];
  byId("turns").replaceChildren(byId("welcome"));
  refreshControls();
  byId("message").focus();
});
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  client.key = byId("key").value.trim();
  connect().catch(report);
});
byId("settings").addEventListener("submit", (event) => event.preventDefault());

connect().catch(report);
followMetrics(client);
