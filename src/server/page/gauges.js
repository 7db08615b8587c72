// The panel of live figures, which follows /metrics.

const INTERVAL_MS = 1000;
const HISTORY = 60; // Readings in the plot. Its view box is this wide, and 20 high.

const byId = (id) => document.getElementById(id);
const percent = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(0)}%` : "–");

// A reading of vLLM's series: `total(name)`, and the accepted drafts by position.
function parse(text) {
  const totals = new Map();
  const accepted = [];
  for (const [, name, labels, value] of text.matchAll(/^vllm:(\w+)\{(.*)\} (\S+)$/gm)) {
    totals.set(name, (totals.get(name) ?? 0) + Number(value));
    if (name === "spec_decode_num_accepted_tokens_per_pos_total") {
      accepted[labels.match(/(?:^|,)position="(\d+)"/)[1]] = Number(value);
    }
  }
  return { time: performance.now(), total: (name) => totals.get(name) ?? 0, accepted };
}

function showThroughput(history) {
  const top = Math.max(1, ...history);
  const points = history.map((y, i) => `${i},${20 - (20 * y) / top}`);
  byId("throughput").textContent = history.at(-1).toFixed(0);
  byId("history").setAttribute("points", points.join(" "));
}

function showAcceptance({ total, accepted }) {
  const drafts = total("spec_decode_num_drafts_total");
  byId("no-drafts").hidden = drafts > 0;
  byId("no-drafts").textContent = accepted.length ? "No drafts yet." : "Speculation is off.";
  const reached = accepted.filter((count, position) => count > 0 || position === 0);
  const rows = reached.map((count) => {
    const row = document.createElement("li");
    const bar = row.appendChild(document.createElement("i"));
    bar.style.width = `${(80 * count) / drafts}%`;
    row.append(percent(count / drafts));
    return row;
  });
  byId("acceptance").replaceChildren(...(drafts > 0 ? rows : []));
}

function showState({ total }) {
  const hits = total("prefix_cache_hits_total") / total("prefix_cache_queries_total");
  byId("requests").textContent = `${total("num_requests_running")} / ${total("num_requests_waiting")}`;
  byId("cache").textContent = percent(total("kv_cache_usage_perc"));
  byId("hits").textContent = percent(hits);
}

// Never returns. Asks for nothing while the page is out of sight.
export async function followMetrics(client) {
  const history = Array(HISTORY).fill(0);
  let previous;
  for (;;) {
    const reading = document.hidden ? null : await client.metrics().then(parse, () => null);
    if (reading) {
      showState(reading);
      showAcceptance(reading);
    } else {
      for (const figure of document.querySelectorAll("aside dd")) figure.textContent = "–";
    }
    if (reading && previous) {
      const name = "generation_tokens_total";
      const tokens = Math.max(0, reading.total(name) - previous.total(name));
      history.push((1000 * tokens) / (reading.time - previous.time));
      history.shift();
      showThroughput(history);
    }
    previous = reading;
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}
