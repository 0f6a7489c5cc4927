// A picture in an <svg> that zooms and pans. Shapes on it are in its pixels, with (0, 0) the first one's centre.

const RETRY_MS = 2000;
const MOST_ZOOM = 40; // screen pixels for each of the picture's
const BORDER = 10; // screen pixels around the picture, so that its edge can be clicked
export const CLICK_SLOP = 4; // screen pixels that a click may move

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const onScreen = (event) => [event.clientX, event.clientY];

export function setAttributes(node, attributes) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

export function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  node.textContent = text;
  return setAttributes(node, attributes);
}

export class Stage {
  size = [1, 1];
  #svg;
  #page;
  #picture = shape("image", { x: -0.5, y: -0.5 });
  #zoom = 1; // 1 shows the whole picture
  #middle = [0, 0];
  #pointers = new Map();
  #drag = null;
  #retry;

  // `onPress(point, event)` may take the drag by returning `{ move(point), end(), cancel() }`. If not, it pans.
  // `onClick(target)` hears of a press that was not taken and did not move, and `onZoom()` of a new `unit`.
  constructor(svg, page = {}) {
    [this.#svg, this.#page] = [svg, page];
    svg.classList.add("stage");
    svg.prepend(this.#picture);
    this.#picture.addEventListener("error", () => {
      const url = this.#picture.getAttribute("href").split("?")[0];
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.showPicture(`${url}?${Date.now()}`), RETRY_MS);
    });
    svg.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    svg.addEventListener("pointerdown", (event) => this.#press(event));
    svg.addEventListener("pointermove", (event) => this.#move(event));
    svg.addEventListener("pointerup", (event) => this.#release(event));
    svg.addEventListener("pointercancel", (event) => {
      this.cancelDrag();
      this.#release(event);
    });
    svg.addEventListener("contextmenu", (event) => event.preventDefault());
    new ResizeObserver(() => this.zoomBy(1)).observe(svg);
  }

  // The picture's pixels for each of the screen's.
  get unit() {
    return this.#fittingUnit / this.#zoom;
  }

  get #fittingUnit() {
    return Math.max(...this.#room.map((room, n) => this.size[n] / Math.max(room - 2 * BORDER, 1)));
  }

  get #room() {
    const { width, height } = this.#svg.getBoundingClientRect();
    return [width || 1, height || 1];
  }

  // A picture that does not load is asked for again until it does.
  showPicture(url) {
    clearTimeout(this.#retry);
    this.#picture.setAttribute("href", url);
  }

  setSize(width, height) {
    if (width === this.size[0] && height === this.size[1]) return;
    this.size = [width, height];
    setAttributes(this.#picture, { width, height });
    this.fit();
  }

  fit() {
    this.zoomBy(0);
  }

  zoomBy(factor, fixed = this.#middle) {
    const zoom = clamp(this.#zoom * factor, 1, Math.max(MOST_ZOOM * this.#fittingUnit, 1));
    const middle = this.#middle.map((value, n) => fixed[n] + ((value - fixed[n]) * this.#zoom) / zoom);
    this.#zoom = zoom;
    this.#look(middle);
    this.#page.onZoom?.();
  }

  cancelDrag() {
    this.#drag?.cancel?.();
    this.#drag = null;
  }

  // The nearest point that is in the picture.
  inside(point) {
    return point.map((value, n) => +clamp(value, -0.5, this.size[n] - 0.5).toFixed(2));
  }

  #pixel([x, y]) {
    const at = new DOMPoint(x, y).matrixTransform(this.#svg.getScreenCTM().inverse());
    return [at.x, at.y];
  }

  #look(middle) {
    const span = this.#room.map((room) => room * this.unit);
    this.#middle = middle.map((value, n) => {
      // As far as zooming in on the picture's border would move it
      const reach = (this.size[n] / 2 + BORDER * this.#fittingUnit) * (1 - 1 / this.#zoom);
      const centre = (this.size[n] - 1) / 2;
      return clamp(value, centre - reach, centre + reach);
    });
    this.#svg.setAttribute("viewBox", [...this.#middle.map((value, n) => value - span[n] / 2), ...span].join(" "));
  }

  #wheel(event) {
    event.preventDefault();
    // A touchpad's pinch comes as small steps with Ctrl, and some wheels count in lines.
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
    this.zoomBy(Math.exp(-clamp(pixels, -300, 300) / 400), this.#pixel(onScreen(event)));
  }

  #press(event) {
    this.#svg.setPointerCapture(event.pointerId);
    document.activeElement.blur();
    this.cancelDrag();
    this.#pointers.set(event.pointerId, onScreen(event));
    if (event.button || event.shiftKey || this.#pointers.size > 1) return;
    const click = { from: onScreen(event), end: () => this.#page.onClick?.(event.target) };
    this.#drag = this.#page.onPress?.(this.inside(this.#pixel(onScreen(event))), event) ?? click;
  }

  #move(event) {
    const [last, now] = [this.#pointers.get(event.pointerId), onScreen(event)];
    if (!last) return;
    this.#pointers.set(event.pointerId, now);
    if (this.#drag?.move) return this.#drag.move(this.inside(this.#pixel(now)));
    if (this.#drag && distance(this.#drag.from, now) > CLICK_SLOP) this.#drag = null;
    const other = [...this.#pointers.values()].find((at) => at !== now);
    if (other) this.zoomBy((distance(other, now) + 1) / (distance(other, last) + 1), this.#pixel(other));
    else this.#look(this.#middle.map((value, n) => value - (now[n] - last[n]) * this.unit));
  }

  #release(event) {
    const drag = this.#drag;
    this.#pointers.delete(event.pointerId);
    this.#drag = null;
    drag?.end?.();
  }
}
