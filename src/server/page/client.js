// The server's API. Addresses are relative, so that the page works behind a path prefix.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Client {
  key = "";

  async model() {
    const response = await this.#fetch("v1/models");
    return (await response.json()).data[0].id;
  }

  async metrics() {
    return (await this.#fetch("metrics")).text();
  }

  // Yields the events of a streamed chat completion.
  async *chat(body, signal) {
    const response = await this.#fetch("v1/chat/completions", {
      method: "POST",
      body: JSON.stringify(body),
      signal,
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read; !(read = await reader.read()).done; ) {
      const lines = (unfinished + read.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines.filter((line) => line.startsWith("data: "))) {
        if (line === "data: [DONE]") return;
        const event = JSON.parse(line.slice("data: ".length));
        if (event.error) throw new ApiError(event.error.message, event.error.code);
        yield event;
      }
    }
    throw new ApiError("The connection ended before the reply did.");
  }

  async #fetch(path, options) {
    const headers = { "content-type": "application/json" };
    if (this.key) headers.authorization = `Bearer ${this.key}`;
    let response;
    try {
      response = await fetch(path, { ...options, headers });
    } catch (error) {
      if (error.name === "AbortError") throw error;
      throw new ApiError(`The server cannot be reached: ${error.message}`);
    }
    if (response.ok) return response;
    const body = await response.json().catch(() => null);
    const message = body?.error?.message ?? `The server answered ${response.status}.`;
    throw new ApiError(message, response.status);
  }
}
