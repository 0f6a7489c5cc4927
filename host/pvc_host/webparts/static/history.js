// Undo and redo. A step is `{ before, after }`, with whatever else its page needs to take it back.

const MOST_STEPS = 1000;

export class History {
  #done = [];
  #undone = [];
  #group = null;

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  // Steps in a row with one `group`, such as the letters of a word, become one step.
  record(step, group = null) {
    const before = group && group === this.#group ? this.#done.pop().before : step.before;
    this.#done = [...this.#done.slice(1 - MOST_STEPS), { ...step, before }];
    this.#undone = [];
    this.#group = group;
  }

  // Both return the step that the page is to make now, from its `before` to its `after`, if there is one.
  undo() {
    return this.#reverse(this.#done, this.#undone);
  }

  redo() {
    return this.#reverse(this.#undone, this.#done);
  }

  forget(isStale) {
    [this.#done, this.#undone] = [this.#done, this.#undone].map((steps) => steps.filter((step) => !isStale(step)));
    this.#group = null;
  }

  #reverse(from, to) {
    const step = from.pop();
    this.#group = null;
    if (step) to.push({ ...step, before: step.after, after: step.before });
    return step && to.at(-1);
  }
}
