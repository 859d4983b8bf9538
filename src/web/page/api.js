// Talking to the daemon. The token goes in a header, and never in a URL or a cookie.

const RETRY = 2000;
/** The daemon sends something about every 10 s. */
const SILENCE = 45000;

/** A browser may refuse storage; then things are kept until the page closes. */
const unstored = {};

export function recall(key) {
  try {
    return unstored[key] ?? localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch {
    unstored[key] = value;
  }
}

async function request(path, signal) {
  const token = encodeURIComponent(recall("token") ?? "");
  const response = await fetch(`api/v1/${path}`, { signal, headers: { Authorization: `Bearer ${token}` } });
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
