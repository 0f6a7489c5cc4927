// The saved outlines on the stage, and the handles that reshape the selected one.

import { byId } from "/shared/elements.js";
import { CLICK_SLOP, distance, shape } from "/shared/stage.js";

const HANDLE_GAP = 18; // screen pixels; a drawn line has many more points than can be grasped
const MOST_POINTS = 5000;

export class Outlines {
  selected = -1;
  #outlines = [];
  #handles = []; // which of the selected outline's points have one
  #stage;
  #onReshape;

  constructor(stage, onReshape) {
    [this.#stage, this.#onReshape] = [stage, onReshape];
  }

  show(outlines) {
    if (outlines.length !== this.#outlines.length) this.selected = -1;
    this.#outlines = outlines;
    this.draw();
  }

  draw(outlines = this.#outlines) {
    const { unit } = this.#stage;
    const drawn = outlines.flatMap((outline, n) => {
      const [x, y] = outline.reduce((top, each) => (each[1] < top[1] ? each : top));
      const common = { points: outline.join(" "), "data-defect": n };
      const tag = shape("text", { x, y: Math.max(y - 8 * unit, 14 * unit), "data-defect": n }, n + 1);
      return [shape("polygon", common), shape("polygon", { ...common, class: "edge" }), tag];
    });
    const points = outlines[this.selected] ?? [];
    this.#handles = [];
    points.forEach((point, n) => {
      if (!n || distance(point, points[this.#handles.at(-1)]) > HANDLE_GAP * unit) this.#handles.push(n);
    });
    const handles = this.#handles.map((n, order) =>
      shape("circle", { cx: points[n][0], cy: points[n][1], r: 4 * unit, "data-handle": order }));
    byId("outlines").replaceChildren(...drawn, ...handles);
  }

  // A handle moves its stretch of the outline, the edge gets a new corner, and the inside moves it all.
  press(start, { target, altKey }) {
    const [number, { handle, defect }] = [this.selected, target.dataset];
    let points = this.#outlines[number];
    let pull = () => 1;
    if (handle) {
      if (altKey) return { move() {}, end: () => this.#removeCorner(this.#handles[handle]) };
      const [low, at, high] = [-1, 0, 1].map((step) => this.#handleIndex(+handle + step));
      const tent = (n) => Math.max(Math.min((n - low) / (at - low), (high - n) / (high - at)), 0);
      pull = (n) => tent(n) || tent(n - points.length);
    } else if (+defect !== number) {
      return null;
    } else if (target.matches(".edge") && points.length < MOST_POINTS) {
      const detours = points.map((point, n) => {
        const next = points[(n + 1) % points.length];
        return distance(point, start) + distance(start, next) - distance(point, next);
      });
      const at = detours.indexOf(Math.min(...detours)) + 1;
      points = points.toSpliced(at, 0, start);
      pull = (n) => +(n === at);
    }
    let moved = null;
    const move = (to) => {
      if (!moved && distance(start, to) < CLICK_SLOP * this.#stage.unit) return;
      moved = points.map((point, n) => this.#stage.inside(point.map((value, k) => value + pull(n) * (to[k] - start[k]))));
      this.draw(this.#outlines.with(number, moved));
    };
    return { move, end: () => moved && this.#onReshape(number, moved), cancel: () => this.draw() };
  }

  // Counts on round the outline, so that the first handle has neighbours too.
  #handleIndex(order) {
    const { length } = this.#handles;
    return this.#handles.at(order % length) + Math.floor(order / length) * this.#outlines[this.selected].length;
  }

  #removeCorner(n) {
    const points = this.#outlines[this.selected];
    if (points.length > 3) this.#onReshape(this.selected, points.toSpliced(n, 1));
  }
}
