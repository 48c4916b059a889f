// A WebSocket that comes back by itself, and that is closed while nobody can see the page.

const SILENCE_MS = 20000; // the portal speaks every 5 s
const LONGEST_WAIT_MS = 5000;
const PAGE_IS_GONE = 4403; // signed out, or no longer allowed
const TOO_MANY = 4429;

/** `path()` is asked at each connection. Returns a function that ends it for good. */
export function keepConnected(path, onMessage, onState = () => {}) {
  let socket, timer;
  let failures = 0;

  function drop() {
    clearTimeout(timer);
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function retry(code) {
    drop();
    onState(code === TOO_MANY ? "crowded" : "lost");
    const wait = Math.min(250 * 2 ** failures++, LONGEST_WAIT_MS);
    timer = setTimeout(connect, wait * (0.5 + Math.random() / 2));
  }

  function expectMore() {
    clearTimeout(timer);
    timer = setTimeout(retry, SILENCE_MS);
  }

  function connect() {
    drop();
    if (document.hidden) return;
    socket = new WebSocket(location.origin.replace("http", "ws") + path());
    socket.onclose = ({ code }) => (code === PAGE_IS_GONE ? location.reload() : retry(code));
    socket.onmessage = ({ data }) => {
      failures = 0;
      expectMore();
      onState("live");
      onMessage(JSON.parse(data));
    };
    expectMore();
  }

  const listening = new AbortController();
  document.addEventListener("visibilitychange", connect, { signal: listening.signal });
  window.addEventListener("online", connect, { signal: listening.signal });
  connect();
  return () => {
    listening.abort();
    drop();
  };
}
