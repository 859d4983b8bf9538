// Talking to the daemon. The page's key goes in a header, and never in a URL or a cookie.

import { pageKey, renewKey } from "./key.js";

const RETRY = 2000;
/** The daemon sends something about every 10 s. */
const SILENCE = 45000;

async function request(path, signal) {
  const response = await fetch(`api/v1/${path}`, { signal, headers: { Authorization: `Bearer ${pageKey()}` } });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(failure.error), { status: response.status });
}

export const get = async (path) => (await request(path, AbortSignal.timeout(SILENCE))).json();

/** Calls the handler named like each event, and `lost` between tries. Returns once the token is refused. */
export async function follow(handlers) {
  for (;;) {
    try {
      await readEvents(handlers);
    } catch (error) {
      if (error.status === 401) return;
      handlers.lost(error.status && error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

async function readEvents(handlers) {
  const stop = new AbortController();
  const watch = () => setTimeout(() => stop.abort(), SILENCE);
  let watchdog = watch();
  try {
    await renewKey(stop.signal);
    const reader = (await request("events", stop.signal)).body.pipeThrough(new TextDecoderStream()).getReader();
    let [partial, name] = ["", ""];
    for (;;) {
      const { value, done } = await reader.read();
      if (done) return;
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) {
        if (line.startsWith("event:")) name = line.slice(6).trim();
        if (line.startsWith("data:")) handlers[name]?.(JSON.parse(line.slice(5)));
      }
    }
  } finally {
    clearTimeout(watchdog);
    stop.abort();
  }
}
