// What a stream of chat events adds up to. Knows nothing of the page.

// The request fields that make events say what a Reply needs.
export const REPLY_FIELDS = {
  stream: true,
  stream_options: { include_usage: true, continuous_usage_stats: true },
  logprobs: true,
  return_token_ids: true,
};

export class Reply {
  tokens = []; // {id, logprob, drafted}
  content = "";
  reasoning = "";
  calls = []; // {id, name, arguments}
  seed;
  fingerprint;
  finishReason;

  #accepted = 0;
  #decoder = new TextDecoder();
  #raw = ""; // The text of all tokens, with the markers that parsers take out.
  #owners = []; // The token behind each unit of #raw.
  #shown = 0; // How much of #raw has been matched with the message.
  #first; // {time, tokens} at the first step and the last.
  #last;

  // Returns the event's text as pieces: {part: "content", "reasoning" or a call's index, runs}.
  add(event, time) {
    this.seed ??= event.seed;
    this.fingerprint ??= event.system_fingerprint;
    const choice = event.choices[0];
    if (!choice) return [];
    this.finishReason ??= choice.finish_reason;
    if (choice.token_ids?.length) this.#addStep(choice, event.usage, time);

    const pieces = [];
    for (const part of ["reasoning", "content"]) {
      const text = choice.delta[part];
      if (!text) continue;
      this[part] += text;
      pieces.push({ part, runs: this.#runs(text) });
    }
    for (const { index, id, function: added } of choice.delta.tool_calls ?? []) {
      this.calls[index] ??= { id, name: added.name, arguments: "" };
      this.calls[index].arguments += added.arguments ?? "";
      pieces.push({ part: index, runs: this.#runs(added.arguments ?? "") });
    }
    return pieces;
  }

  // Tokens a second after the first step, so that neither the prompt nor a cache hit counts.
  get speed() {
    const seconds = (this.#last?.time - this.#first?.time) / 1000;
    return seconds > 0 ? (this.#last.tokens - this.#first.tokens) / seconds : undefined;
  }

  get drafted() {
    return this.tokens.filter((token) => token.drafted).length;
  }

  // As it goes back to the server in the next request.
  get message() {
    const calls = this.calls.map(({ id, ...call }) => ({ id, type: "function", function: call }));
    return {
      role: "assistant",
      content: this.content,
      reasoning: this.reasoning || undefined,
      tool_calls: calls.length ? calls : undefined,
    };
  }

  // The index of the first token whose id or log-probability is not the other's, if there is one.
  firstDifference(other) {
    for (let i = 0; i < Math.max(this.tokens.length, other.tokens.length); i++) {
      const [ours, theirs] = [this.tokens[i], other.tokens[i]];
      if (ours?.id !== theirs?.id || ours.logprob !== theirs.logprob) return i;
    }
    return undefined;
  }

  // A step commits the drafts that it accepted, and then a token of the model's own.
  #addStep(choice, usage, time) {
    const accepted = usage.completion_tokens_details.accepted_prediction_tokens;
    choice.logprobs.content.forEach(({ logprob, bytes }, i) => {
      const token = { id: choice.token_ids[i], logprob, drafted: i < accepted - this.#accepted };
      const text = this.#decoder.decode(Uint8Array.from(bytes ?? []), { stream: true });
      this.tokens.push(token);
      this.#raw += text;
      this.#owners.push(...Array(text.length).fill(token));
    });
    this.#accepted = accepted;
    this.#last = { time, tokens: this.tokens.length };
    this.#first ??= this.#last;
  }

  // Cuts text where one token ends and the next begins. What a parser rewrote, as it does to turn
  // XML into JSON, is not found among the tokens and stays plain.
  #runs(text) {
    const start = this.#raw.indexOf(text, this.#shown);
    if (start < 0) return [{ text, drafted: false }];
    const runs = [];
    this.#shown = start + text.length;
    for (let i = start; i < this.#shown; i++) {
      const token = this.#owners[i];
      if (i === start || token !== this.#owners[i - 1]) runs.push({ text: "", drafted: token.drafted });
      runs.at(-1).text += this.#raw[i];
    }
    return runs;
  }
}
