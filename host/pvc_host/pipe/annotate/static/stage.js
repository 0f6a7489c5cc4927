// The frame with its guides, its two handles and the outline that is being drawn.

const stage = document.getElementById("stage");
const part = (id) => document.getElementById(id);
const MOST_POINTS = 5000;

function shape(name, attributes, text = "") {
  const node = document.createElementNS(stage.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// A null point is out of the lens's sight, and breaks the line.
const path = (points, kind = "") =>
  shape("path", {
    class: kind,
    d: points.map((point, n) => (point ? `${points[n - 1] ? "L" : "M"}${point}` : "")).join(""),
  });

export class Stage {
  outlining = false;
  #sketch = [];
  #drag = null;
  #annotation = null;

  // `moved(changes, first)` hears of each step of a drag, and `outlined(points)` of each outline.
  constructor(moved, outlined) {
    this.outlined = outlined;
    stage.addEventListener("pointerdown", (event) => {
      if (!this.#annotation || event.button) return;
      stage.setPointerCapture(event.pointerId);
      document.activeElement.blur();
      const at = this.#pixel(event);
      this.#drag = { handle: event.target.id, from: at, start: this.#annotation, steps: 0 };
      if (this.outlining) this.#extend(at);
    });
    stage.addEventListener("pointermove", (event) => {
      if (!this.#drag) return;
      const at = this.#pixel(event);
      const { handle, from, start } = this.#drag;
      const shift = [at[0] - from[0], at[1] - from[1]];
      if (this.outlining) {
        const last = this.#sketch.at(-1) ?? from;
        if (Math.hypot(at[0] - last[0], at[1] - last[1]) < this.#unit / 3) return;
        this.#extend(at);
      } else if (handle === "point") {
        moved({ vanishing_point_px: at }, !this.#drag.steps);
      } else if (handle === "centre") {
        const offset = start.offset.map((value, n) => value - shift[n] / this.#lever);
        moved({ offset }, !this.#drag.steps);
      }
      this.#drag.steps += 1;
    });
    stage.addEventListener("pointerup", () => {
      if (this.outlining && this.#drag?.steps > 4) this.finishOutline();
      this.#drag = null;
    });
    stage.addEventListener("pointercancel", () => (this.#drag = null));
    stage.addEventListener("dblclick", () => this.outlining && this.finishOutline());
  }

  get isSketching() {
    return this.#sketch.length > 0;
  }

  get #unit() {
    return this.#annotation.camera.width / 110;
  }

  // Pixels that the centre of the ring at two radii moves for each radius of offset.
  get #lever() {
    return this.#annotation.camera.fx / 2;
  }

  #pixel(event) {
    const { width, height } = this.#annotation.camera;
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
    const inside = (value, size) => +Math.min(Math.max(value, -0.5), size - 0.5).toFixed(2);
    return [inside(at.x, width), inside(at.y, height)];
  }

  #extend(point) {
    this.#sketch.push(point);
    part("sketch").setAttribute("points", this.#sketch.join(" "));
  }

  setOutlining(on) {
    this.outlining = on;
    this.#sketch = [];
    part("sketch").removeAttribute("points");
    stage.classList.toggle("outlining", on);
    part("outline").setAttribute("aria-pressed", on);
    part("how").hidden = !on;
  }

  finishOutline() {
    const stride = Math.ceil(this.#sketch.length / MOST_POINTS);
    const points = this.#sketch.filter((_, n) => n % stride === 0);
    this.#drag = null;
    this.setOutlining(false);
    if (points.length >= 3) this.outlined(points);
  }

  toggleGuides() {
    part("show-guides").setAttribute("aria-pressed", !stage.classList.toggle("bare"));
  }

  open(url) {
    this.#annotation = this.#drag = null;
    this.setOutlining(false);
    part("guides").replaceChildren();
    part("outlines").replaceChildren();
    part("picture").setAttribute("href", url);
  }

  show(annotation) {
    this.#annotation = annotation;
    const { camera, vanishing_point_px: point, offset, defects } = annotation;
    stage.setAttribute("viewBox", `-0.5 -0.5 ${camera.width} ${camera.height}`);
    stage.setAttribute("font-size", 2.4 * this.#unit);
    part("picture").setAttribute("width", camera.width);
    part("picture").setAttribute("height", camera.height);
    const centre = point.map((value, n) => value - offset[n] * this.#lever);
    for (const [id, [cx, cy], size] of [["point", point, 1.2], ["centre", centre, 2.4]]) {
      for (const [key, value] of Object.entries({ cx, cy, r: size * this.#unit })) {
        part(id).setAttribute(key, value);
      }
    }
    part("outlines").replaceChildren(
      ...defects.flatMap(({ outline }, n) => {
        const [x, y] = outline.reduce((top, each) => (each[1] < top[1] ? each : top));
        return [shape("polygon", { points: outline.join(" ") }), shape("text", { x, y: y - this.#unit }, n + 1)];
      }),
    );
  }

  showGuides({ rings, hours, centre_line }) {
    const { width, height } = this.#annotation.camera;
    const margin = 4 * this.#unit;
    const shows = (at) => at && Math.min(at[0], at[1], width - at[0], height - at[1]) > margin;
    const labels = Object.entries(hours).flatMap(([hour, line]) => {
      const at = line.find(shows);
      return at ? [shape("text", { x: at[0], y: at[1] }, hour)] : [];
    });
    const lines = [...rings, ...Object.values(hours)].map((line) => path(line));
    part("guides").replaceChildren(...lines, path(centre_line, "axis"), ...labels);
  }
}
