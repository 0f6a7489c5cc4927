// Calls to the server, and the order in which they are made.

export async function call(method, path, body, headers = {}, patienceMs = 120_000) {
  // The origin leaves out a password in the page's address, which fetch would refuse.
  const response = await fetch(new URL(path, location.origin + location.pathname), {
    method,
    signal: AbortSignal.timeout(patienceMs),
    headers: { "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("pvc does not answer; is it still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// Runs `work` one call at a time. Of the calls that wait, only the newest is made.
export function newestOnly(work) {
  let waiting = null;
  let busy = false;
  return async (...args) => {
    waiting = args;
    if (busy) return;
    busy = true;
    while (waiting) {
      const next = waiting;
      waiting = null;
      await work(...next);
    }
    busy = false;
  };
}
