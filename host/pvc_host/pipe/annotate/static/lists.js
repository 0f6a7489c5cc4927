// The list of frames, and the list of a frame's defects.

import { byId, create } from "/shared/elements.js";
import { same } from "/shared/saving.js";

const SIZES = { length: "Length, mm", width: "Width, mm", area: "Area, mm²", clock: "Clock" };

// The second click of a double click would land on the next defect, or on the next frame.
export const once = (action) => (event) => event.detail < 2 && action();

export class FrameList {
  #album;
  #buttons;
  #current = 0;

  constructor(album, onOpen) {
    this.#album = album;
    this.#buttons = album.frames.map(({ name }, number) =>
      create("button", { title: name, tabIndex: -1, onclick: () => onOpen(number) }, create("span", {}, name), create("span")));
    byId("frames").append(...this.#buttons.map((button) => create("li", {}, button)));
    album.frames.forEach((_, number) => this.#showState(number));
    this.#showTally();
  }

  setState(number, state) {
    this.#album.frames[number].state = state;
    this.#showState(number);
    this.#showTally();
  }

  // Only the open frame is a stop for Tab, so one press passes the list.
  setCurrent(number) {
    const [old, button] = [this.#buttons[this.#current], this.#buttons[number]];
    if (old === document.activeElement) button.focus();
    Object.assign(old, { ariaCurrent: false, tabIndex: -1 });
    Object.assign(button, { ariaCurrent: true, tabIndex: 0 });
    button.scrollIntoView({ block: "nearest" });
    this.#current = number;
  }

  #showState(number) {
    const { state } = this.#album.frames[number];
    Object.assign(this.#buttons[number].lastChild, { className: state, textContent: this.#album.states[state] });
  }

  #showTally() {
    const settled = this.#album.frames.filter(({ state }) => ["done", "no_pipe"].includes(state));
    byId("tally").textContent = `${settled.length} of ${this.#buttons.length} checked`;
  }
}

export class DefectList {
  #rows = byId("defects").children;
  #page;

  // The page has `onLabel(n, label, undoGroup)`, `onSelect(n)` and `onRemove(n)`.
  constructor(page) {
    this.#page = page;
  }

  // Rows are kept, so that a label that is being typed keeps the keyboard.
  show(defects) {
    const rows = this.#rows;
    const typedInto = document.activeElement.matches("#defects input") && document.activeElement.closest("li").outline;
    while (rows.length < defects.length) byId("defects").append(this.#row(rows.length));
    while (rows.length > defects.length) byId("defects").lastChild.remove();
    defects.forEach(({ label, outline }, n) => {
      if (!same(rows[n].outline, outline)) this.#fill(n, {});
      rows[n].outline = outline;
      Object.assign(rows[n].querySelector("input"), { value: label, title: label });
      if (same(typedInto, outline)) this.focus(n);
    });
  }

  showSizes(texts) {
    texts.forEach((each, n) => this.#fill(n, each));
  }

  select(number) {
    [...this.#rows].forEach((row, n) => row.classList.toggle("selected", n === number));
    this.#rows[number]?.scrollIntoView({ block: "nearest" });
  }

  focus(n) {
    this.#rows[n].querySelector("input").focus();
  }

  #fill(n, texts) {
    for (const name of [...Object.keys(SIZES), "flags"]) this.#rows[n].querySelector(`.${name}`).textContent = texts[name] ?? "";
  }

  #row(n) {
    const label = create("input", { maxLength: 200, placeholder: "label", ariaLabel: `Label of defect ${n + 1}` });
    let typing;
    label.addEventListener("focus", () => {
      typing = {};
      this.#page.onSelect(n);
    });
    label.addEventListener("input", () => this.#page.onLabel(n, label.value, typing));
    const remove = create("button", { ariaLabel: `Remove defect ${n + 1}`, onclick: once(() => this.#page.onRemove(n)) }, "×");
    const sizes = Object.entries(SIZES).flatMap(([className, title]) =>
      [create("dt", { className: "detail" }, title), create("dd", { className })]);
    const table = create("dl", { onclick: () => this.#page.onSelect(n) }, ...sizes);
    return create("li", {}, create("div", {}, create("b", {}, n + 1), label, remove), table, create("p", { className: "flags" }));
  }
}
