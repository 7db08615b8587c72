// The conversation as it is shown. Text goes in through text nodes alone, never as markup.

function instantiate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

function speedOf(reply) {
  return reply.speed === undefined ? "too short to time" : `${reply.speed.toFixed(0)} tokens/s`;
}

export function saidElement(speaker, text) {
  const element = instantiate("said");
  element.querySelector("h2").textContent = speaker;
  element.querySelector(".text").textContent = text;
  return element;
}

export class ReplyView {
  element = instantiate("reply");
  #reply;

  constructor(reply) {
    this.#reply = reply;
  }

  // `pieces` are what Reply.add returned.
  show(pieces) {
    for (const { part, runs } of pieces) {
      const target = this.#target(part);
      for (const { text, drafted } of runs) {
        (drafted ? target.appendChild(document.createElement("mark")) : target).append(text);
      }
    }
    const reply = this.#reply;
    const figures = [`${reply.tokens.length} tokens`, `${reply.drafted} drafted`, speedOf(reply)];
    if (reply.finishReason === "length") figures.push("cut at the limit");
    this.#part(".figures").textContent = [...figures, `seed ${reply.seed}`].join(" · ");
  }

  offerRerun(rerun) {
    const button = this.#part("button");
    button.hidden = false;
    button.addEventListener("click", rerun);
  }

  note(text, kind = "") {
    const verdict = this.#part(".verdict");
    verdict.textContent = text;
    verdict.className = `verdict ${kind}`;
  }

  compare(plain) {
    const reply = this.#reply;
    const ratio = reply.speed / plain.speed;
    const speeds =
      `With speculation: ${speedOf(reply)}. Without: ${speedOf(plain)}.` +
      (Number.isFinite(ratio) ? ` Speed-up: ${ratio.toFixed(2)}×.` : "");
    const difference = reply.firstDifference(plain);
    if (difference === undefined) {
      const count = reply.tokens.length;
      this.note(`Identical: all ${count} tokens and their log-probabilities. ${speeds}`, "same");
      return;
    }
    const cause =
      reply.fingerprint === plain.fingerprint
        ? "Unless the chat template tells the time, that is a bug: please report it."
        : "The server now runs another model or other numeric settings.";
    this.note(`Different from token ${difference + 1} on. ${cause} ${speeds}`, "different");
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #target(part) {
    if (part === "content") return this.#part(".content");
    if (part === "reasoning") {
      this.#part(".reasoning").hidden = false;
      return this.#part(".reasoning .text");
    }
    const calls = this.#part(".calls");
    if (!calls.children[part]) {
      const call = calls.appendChild(instantiate("call"));
      call.querySelector("b").textContent = this.#reply.calls[part].name;
    }
    return calls.children[part].querySelector("code");
  }
}
