// Talks to the server, with the token that this tab holds.

/** Where the server's routes begin, which is not "/" under `expose.path`. */
export const BASE = new URL("..", import.meta.url);

// Services that share a host have tokens of their own.
const KEY = `modelet token ${BASE.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** The header, if there is a token. A header holds bytes, which the server reads as UTF-8. */
export function authorization() {
  const bytes = new TextEncoder().encode(token.get() ?? "");
  return bytes.length ? { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } : {};
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Gives the reply's headers and body, and the time that it took. Throws unless it succeeded. */
export async function call(path, { headers = {}, ...options } = {}) {
  const started = performance.now();
  let reply, body;
  try {
    reply = await fetch(new URL(path, BASE), { headers: { ...headers, ...authorization() }, ...options });
    body = await reply.blob();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    const hint = options.body instanceof Blob ? " If the file has changed, choose it again." : "";
    throw new Error(`The server did not answer. Check that it is running, and try again.${hint}`);
  }
  if (!reply.ok) throw new Refusal(reply.status, await causeOf(reply, body));
  return { headers: reply.headers, body, milliseconds: performance.now() - started };
}

export async function read(path, query, signal) {
  const { body } = await call(`${path}?${new URLSearchParams(query)}`, { signal });
  return body.text();
}

async function causeOf(reply, body) {
  try {
    const { error, message } = JSON.parse(await body.text());
    if (typeof (error ?? message) === "string") return error ?? message;
  } catch {
    // A proxy's refusal is a page of its own.
  }
  return `The request was refused with status ${reply.status}.`;
}
