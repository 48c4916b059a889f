// Requests to the portal, tried again while a fault looks temporary.

const API = new URL("/api/v1/", import.meta.url);
const PATIENCE_MS = 10 * 60_000;
const SILENCE_MS = 120_000;
const TEMPORARY_STATUSES = new Set([408, 423, 429, 502, 503, 504]);
const OFFER_AGAIN_CODES = new Set(["no_upload", "wrong_offset"]);

export class UploadError extends Error {
  constructor(message, code, temporary = false) {
    super(message);
    this.name = "UploadError";
    this.code = code;
    this.temporary = temporary;
  }
}

export function unreadable(path) {
  return new UploadError(
    `Cannot read "${path}". It has changed or gone since it was chosen, or you may not open it. ` +
      "Choose it again.",
    "cannot_read",
  );
}

export class Link {
  #signal;
  #meter;
  #faultsSince = null;

  constructor(signal, meter) {
    this.#signal = signal;
    this.#meter = meter;
  }

  ask(route, message, options) {
    return this.persist(() => this.post(route, message, options));
  }

  post(route, message, options) {
    const headers = { "Content-Type": "application/json" };
    return this.request("POST", route, JSON.stringify(message), { ...options, headers });
  }

  /** Tells that content has arrived, so the patience starts afresh. */
  advanced() {
    this.#faultsSince = null;
  }

  async persist(attempt) {
    for (let delay = 250; ; delay = Math.min(2 * delay, 3000)) {
      try {
        const result = await attempt();
        this.advanced();
        return result;
      } catch (error) {
        this.#faultsSince ??= performance.now();
        if (!error?.temporary || performance.now() - this.#faultsSince > PATIENCE_MS) throw error;
      }
      this.#meter.wait(true);
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  }

  /** Through XMLHttpRequest, since fetch does not tell how much of a body has left. */
  async request(method, route, body, { headers = {}, onSent, slow = false } = {}) {
    this.#signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, new URL(route, API));
    request.responseType = "json";
    for (const [name, value] of Object.entries({ ...headers, "X-CSRFToken": csrfToken() })) {
      request.setRequestHeader(name, value);
    }
    const abort = () => request.abort();
    let watchdog = setTimeout(abort, SILENCE_MS);
    request.upload.onprogress = ({ loaded }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(abort, SILENCE_MS);
      onSent?.(loaded);
    };
    if (slow) request.upload.onload = () => clearTimeout(watchdog);
    this.#signal.addEventListener("abort", abort);
    await new Promise((resolve) => {
      request.onloadend = resolve;
      request.send(body);
    });
    clearTimeout(watchdog);
    this.#signal.removeEventListener("abort", abort);
    this.#signal.throwIfAborted();
    if (request.status >= 300 || request.response === null) throw failure(request);
    this.#meter.wait(false);
    return request.response;
  }
}

function failure({ status, response }) {
  if (status === 0) {
    return new UploadError(
      "The portal does not answer. Check your connection, and choose the same files again: " +
        "what has arrived is kept.",
      "unreachable",
      true,
    );
  }
  if (status === 401) {
    return new UploadError(
      "You are no longer signed in. Sign in, and choose the same files again: " +
        "what has arrived is kept.",
      "not_authenticated",
    );
  }
  const code = response?.code ?? "refused";
  return new UploadError(
    response?.detail ?? `The portal, or a proxy before it, answered with status ${status}.`,
    code,
    (TEMPORARY_STATUSES.has(status) && code !== "too_many_uploads") || OFFER_AGAIN_CODES.has(code),
  );
}

function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}
