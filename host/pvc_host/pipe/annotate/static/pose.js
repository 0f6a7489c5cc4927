// The pose's guides and two handles on the stage, and its sliders.

import { byId, create } from "/shared/elements.js";
import { setAttributes, shape } from "/shared/stage.js";

export const MAX_OFFSET = 0.95;

// A null point is out of the lens's sight, and breaks the line.
const path = (points, kind = "") =>
  shape("path", {
    class: kind,
    d: points.map((point, n) => (point ? `${points[n - 1] ? "L" : "M"}${point}` : "")).join(""),
  });

// Pixels that the centre of the ring at two radii moves for each radius of offset.
const lever = ({ camera }) => camera.fx / 2;

export function drawHandles(annotation, unit) {
  const point = annotation.vanishing_point_px;
  const centre = point.map((value, n) => value - annotation.offset[n] * lever(annotation));
  for (const [id, [cx, cy], radius] of [["point", point, 8], ["centre", centre, 16]]) {
    setAttributes(byId(id), { cx, cy, r: radius * unit });
  }
}

export function drawGuides({ rings, hours, centre_line }, [width, height]) {
  const shows = (at) => at && Math.min(at[0], at[1], width - at[0], height - at[1]) > width / 28;
  const labels = Object.entries(hours).flatMap(([hour, line]) => {
    const at = line.find(shows);
    return at ? [shape("text", { x: at[0], y: at[1] }, hour)] : [];
  });
  const lines = [...rings, ...Object.values(hours)].map((line) => path(line));
  byId("guides").replaceChildren(...lines, path(centre_line, "axis"), ...labels);
}

export function dragHandle(id, from, annotation, movePose) {
  const offset = (to) => annotation.offset.map((value, n) => value - (to[n] - from[n]) / lever(annotation));
  const changes = { point: (to) => ({ vanishing_point_px: to }), centre: (to) => ({ offset: offset(to) }) }[id];
  const drag = { move: (to) => movePose(changes(to), drag) };
  return changes && drag;
}

// Returns the function that shows an annotation's values. Both callbacks take the changes and their undo group.
export function createControls(movePose, change) {
  let shown = null;
  function control(id, title, step, range, read, write) {
    const slider = create("input", { type: "range", step, ariaLabel: title });
    const box = create("input", { type: "number", step: "any", id });
    let slide = {};
    const refresh = () => {
      slider.disabled = box.disabled = !shown;
      if (!shown) return;
      [slider.min, slider.max] = range();
      slider.value = box.value = +read().toFixed(1);
    };
    const set = (input, group) => {
      if (!shown) return;
      const [low, high] = range();
      if (input.value !== "") write(Math.min(Math.max(+input.value, low), high), group);
      refresh();
    };
    slider.addEventListener("input", () => set(slider, slide));
    slider.addEventListener("change", () => (slide = {}));
    box.addEventListener("change", () => set(box));
    byId("controls").append(create("div", {}, create("label", { htmlFor: id }, title), box, slider));
    return refresh;
  }
  const point = (n, id, title, side) =>
    control(id, title, 0.1, () => [0, shown.camera[side] - 1], () => shown.vanishing_point_px[n],
      (value, group) => movePose({ vanishing_point_px: shown.vanishing_point_px.with(n, value) }, group));
  const offset = (n, id, title) =>
    control(id, title, 0.1, () => [-100 * MAX_OFFSET, 100 * MAX_OFFSET], () => 100 * shown.offset[n],
      (value, group) => movePose({ offset: shown.offset.with(n, value / 100) }, group));
  const refreshers = [
    point(0, "u", "Vanishing x, px", "width"),
    offset(0, "offset-x", "Camera right, % of r"),
    control("roll", "Roll, degrees", 0.5, () => [-180, 180], () => ((shown.roll_deg + 540) % 360) - 180,
      (roll_deg, group) => change({ roll_deg, roll_by: "person" }, group)),
    point(1, "v", "Vanishing y, px", "height"),
    offset(1, "offset-y", "Camera down, % of r"),
  ];
  return (annotation) => {
    shown = annotation;
    for (const refresh of refreshers) refresh();
  };
}
