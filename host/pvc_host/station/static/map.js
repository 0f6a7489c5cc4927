// Robots and sightings on a plane, by the `x` and `y` of their positions.
import { byId } from "/shared/elements.js";
import { ago, reading } from "./words.js";

const MARGIN = 20; // pixels
const LABEL = { width: 96, height: 14, letters: 14 };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function placed(position, mark) {
  const { x, y } = Object.fromEntries(Object.entries(position).map(([k, v]) => [k.toLowerCase(), v]));
  return x === undefined || y === undefined ? [] : [{ x, y, ...mark }];
}

export function showMap({ robots, last_seen: seen, now }) {
  const marks = [
    ...robots.flatMap(({ id, position, created, gone }) =>
      placed(position, { name: id, age: now - created, gone, robot: true })),
    ...seen.flatMap(({ label, position, age_s: age }) => placed(position, { name: label, age })),
  ];
  byId("map-part").hidden = !marks.length;
  if (!marks.length) return;
  const { width, height } = byId("map").getBoundingClientRect();
  const [[left, right], [bottom, top]] = ["x", "y"].map((axis) =>
    [Math.min, Math.max].map((pick) => pick(...marks.map((mark) => mark[axis]))));
  const room = width - 2 * MARGIN - LABEL.width;
  const unit = Math.max((right - left) / room, (top - bottom) / (height - 2 * MARGIN)) || 0.01;
  const labelled = [];
  const drawn = marks.map(({ x, y, name, age, gone, robot }) => {
    const across = MARGIN + room / 2 + (x - (left + right) / 2) / unit;
    const down = height / 2 - (y - (bottom + top) / 2) / unit + (robot ? 0 : LABEL.height);
    const group = shape(
      "g",
      { transform: `translate(${across} ${down})`, class: gone ? "gone" : "" },
      shape("title", {}, `${name}: x ${reading(x)}, y ${reading(y)}, ${ago(age)}`),
      robot ? shape("circle", { r: 5 }) : shape("rect", { x: -4, y: -4, width: 8, height: 8 }),
    );
    // A label that would cover another is left to the tooltip.
    const covers = ([u, v]) => Math.abs(u - across) < LABEL.width && Math.abs(v - down) < LABEL.height - 1;
    if (!labelled.some(covers)) {
      labelled.push([across, down]);
      const short = name.length > LABEL.letters ? `${name.slice(0, LABEL.letters - 1)}…` : name;
      group.append(shape("text", { x: 8, y: 4 }, short));
    }
    return group;
  });
  byId("map").replaceChildren(...drawn.reverse());
  byId("map-scale").textContent =
    `x runs from ${reading(left)} to ${reading(right)}, and y from ${reading(bottom)} up to ${reading(top)}.`;
}
