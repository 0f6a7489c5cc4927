// Calls to the server, and the order in which they are made.

export async function call(method, path, body) {
  const response = await fetch(path, {
    method,
    headers: { "Content-Type": "application/json" },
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

// Saves in order, and holds on to what could not be saved until it can.
export class Saver {
  unsaved = new Map();

  constructor(onSaved, onError) {
    this.flush = newestOnly(async () => {
      for (const [number, annotation] of [...this.unsaved]) {
        const settle = () => this.unsaved.get(number) === annotation && this.unsaved.delete(number);
        try {
          const { state } = await call("PUT", `/frames/${number}`, annotation);
          settle();
          onSaved(number, state);
        } catch (error) {
          if (error.status < 500) settle();
          else setTimeout(this.flush, 2000);
          onError(error);
        }
      }
    });
  }

  save(number, annotation) {
    this.unsaved.set(number, annotation);
    this.flush();
  }
}
