// Saves documents with a version check, so that no tab overwrites what it has not seen.
// The server's half, and the protocol, are in `saving.py`.

import { call, newestOnly } from "./server.js";

const RETRY_MS = 2000;
const CHANGED_ELSEWHERE = 412;

const sorted = (_, value) => (value?.constructor === Object ? Object.entries(value).sort() : value);
export const same = (a, b) => JSON.stringify(a, sorted) === JSON.stringify(b, sorted);

// My value if I changed it, and otherwise theirs.
export const mergeValue = (base, mine, theirs) => (same(base, mine) ? theirs : mine);

// Keeps what either side added or edited, and drops what one removed and the other left alone.
export function mergeList(base, mine, theirs, keyOf) {
  const [was, my, their] = [base, mine, theirs].map((list) => new Map(list.map((item) => [keyOf(item), item])));
  return [...new Set([...my.keys(), ...their.keys()])].flatMap((key) => {
    const onlyOne = my.get(key) ?? their.get(key);
    if (my.has(key) && their.has(key)) return [mergeValue(was.get(key), my.get(key), their.get(key))];
    return same(was.get(key), onlyOne) ? [] : [onlyOne];
  });
}

export class Saver {
  #documents = new Map(); // by URL: the `base` that the server holds, its `version`, and any `unsaved` value
  #page;
  #retry;

  // `merge(base, mine, theirs)` joins two values that were both made from `base`.
  // `onMerged(url, merged, theirs, byOthers)` hears that another writer, or the server itself, changed a value.
  // `onSaved(url, value)` hears of each save, and `onStatus(text, error)` of how all saving stands.
  constructor(page) {
    this.#page = page;
    addEventListener("beforeunload", (event) => this.#waiting.length && event.preventDefault());
  }

  // The server's answer, or what is still unsaved. Call its `edit` once the page shows that value.
  async read(url) {
    const unsaved = this.#documents.get(url)?.unsaved;
    if (unsaved) return { value: unsaved, edit() {} };
    const answer = await call("GET", url);
    return { ...answer, edit: () => this.#documents.set(url, { base: answer.value, version: answer.version }) };
  }

  // What cannot be saved is kept, and tried again until it can be.
  save(url, value) {
    this.#documents.get(url).unsaved = value;
    this.#report();
    this.#flush();
  }

  get #waiting() {
    return [...this.#documents].filter(([, held]) => held.unsaved);
  }

  #report() {
    const error = this.#waiting.map(([, held]) => held.error).find(Boolean);
    this.#page.onStatus(error ? "Not saved" : this.#waiting.length ? "Saving" : "Saved", error);
  }

  #flush = newestOnly(async () => {
    clearTimeout(this.#retry);
    for (const [url, held] of this.#waiting) {
      held.error = await this.#write(url, held).catch((error) => error);
      this.#report();
    }
    if (this.#waiting.length) this.#retry = setTimeout(this.#flush, RETRY_MS);
  });

  async #write(url, held) {
    while (held.unsaved) {
      const sent = held.unsaved;
      try {
        const answer = await call("PUT", url, sent, { "If-Match": `"${held.version}"` });
        held.base = sent;
        this.#rebase(url, held, answer, false);
        if (same(held.unsaved, held.base)) held.unsaved = null;
        this.#page.onSaved(url, answer.value);
      } catch (error) {
        if (error.status !== CHANGED_ELSEWHERE) throw error;
        this.#rebase(url, held, await call("GET", url), true);
      }
    }
  }

  #rebase(url, held, { value, version }, byOthers) {
    if (!same(held.base, value)) {
      held.unsaved = this.#page.merge(held.base, held.unsaved, value);
      this.#page.onMerged(url, held.unsaved, value, byOthers);
    }
    Object.assign(held, { base: value, version });
  }
}
