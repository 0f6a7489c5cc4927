// The outline or the crack that is being drawn, stroke by stroke.

import { byId } from "/shared/elements.js";
import { History } from "/shared/history.js";
import { CLICK_SLOP, distance, shape } from "/shared/stage.js";

const MOST_POINTS = 5000;
const SLIP = 30; // screen pixels that a stroke must cover to be more than a click
const CLOSED = 0.35; // the gap of a stroke that goes round, as a share of its length

export class Sketch {
  tool = null; // "outline" or "crack"
  history = new History();
  #points = [];
  #stage;
  #page;

  // `onOutline(points)` and `onCrack(ends)` hear of what was drawn, and `onSketch()` of each step.
  constructor(stage, page) {
    [this.#stage, this.#page] = [stage, page];
  }

  get isBegun() {
    return this.#points.length > 0;
  }

  get lacksCorners() {
    return this.tool === "outline" && this.isBegun && this.#points.length < 3;
  }

  choose(tool) {
    this.#stage.cancelDrag();
    [this.tool, this.history] = [tool, new History()];
    this.show([]);
  }

  show(points) {
    this.#points = points;
    this.draw();
    this.#page.onSketch();
  }

  draw(points = this.#points) {
    const last = points.slice(-1).map(([cx, cy]) => shape("circle", { cx, cy, r: 3 * this.#stage.unit }));
    byId("sketch").replaceChildren(shape("polyline", { points: points.join(" ") }), ...last);
  }

  finish() {
    const [tool, stride] = [this.tool, Math.ceil(this.#points.length / MOST_POINTS)];
    const points = this.#points.filter((_, n) => n % stride === 0);
    this.choose(null);
    if (tool === "outline" && points.length >= 3) this.#page.onOutline(points);
  }

  press(start) {
    const stroke = [start];
    let length = 0;
    const move = (point) => {
      const step = distance(point, stroke.at(-1)) / this.#stage.unit;
      if (step < 2) return;
      length += step;
      stroke.push(point);
      this.draw([...this.#points, ...stroke]);
    };
    const end = () => {
      if (length < SLIP) return this.#add([start]);
      if (this.tool === "crack") return this.#add([start, stroke.at(-1)]);
      this.#add(stroke);
      if (distance(start, stroke.at(-1)) / this.#stage.unit < CLOSED * length) this.finish();
    };
    return { move, end, cancel: () => this.draw() };
  }

  #add(points) {
    const isRepeat = this.isBegun && distance(points[0], this.#points.at(-1)) < CLICK_SLOP * this.#stage.unit;
    const after = [...this.#points, ...points.slice(+isRepeat)];
    if (after.length > this.#points.length) this.history.record({ before: this.#points, after });
    this.show(after);
    if (this.tool !== "crack" || after.length < 2) return;
    this.choose(null);
    this.#page.onCrack([after[0], after.at(-1)]);
  }
}
