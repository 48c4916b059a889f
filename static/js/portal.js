// A page's requests to the portal.

/** Resolves to the answer's JSON. Rejects with an Error whose message is for the person. */
export async function ask(path, { fields, signal } = {}) {
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
  const response = await fetch(path, {
    method: fields ? "POST" : "GET",
    body: fields && new URLSearchParams(fields),
    headers: { Accept: "application/json", "X-CSRFToken": token },
    signal,
  }).catch((error) => {
    if (signal?.aborted) throw error;
    throw new Error("The portal does not answer. Nothing here is lost: try again in a moment.");
  });
  if (response.redirected) {
    throw new Error("You are signed out. Reload this page and sign in; nothing here is lost.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.detail ?? `The portal met an error (${response.status}). Try again.`;
  throw Object.assign(new Error(message), { code: answer?.code });
}
