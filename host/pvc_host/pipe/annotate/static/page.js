// The annotation being edited, and everything around the frame: list, controls, table and keys.

import { Saver, same } from "/shared/saving.js";
import { call, newestOnly } from "/shared/server.js";
import { merge } from "./merge.js";
import { Stage } from "./stage.js";

const part = (id) => document.getElementById(id);
const MAX_OFFSET = 0.95;
const MOST_DEFECTS = 200;
let frames = [];
let current = 0;
let visit = 0; // counts the openings of frames, so that a late answer to an earlier one is dropped
let annotation = null;
let history = [];

function element(name, properties = {}, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

// The second click of a double click would land on the next defect, or on the next frame.
const once = (action) => (event) => event.detail < 2 && action();

function notify(text) {
  part("notice").textContent = text ?? "";
  part("notice").hidden = !text;
}

const saver = new Saver({
  merge,
  onSaved: (url, { state }) => showState(frames.find((frame) => frame.url === url), state),
  onMerged(url, merged, theirs, byOthers) {
    const frame = frames.find((each) => each.url === url);
    if (byOthers) notify(`${frame.name} was also changed elsewhere, and now has both changes. Please check it.`);
    else notify("An outline enclosed nothing: draw around the defect, not along it.");
    if (frame !== frames[current] || !annotation) return;
    // Undoing to an earlier step of this tab would take back the others' work as well.
    if (byOthers) history = same(merged, theirs) ? [] : [theirs];
    show(merged);
  },
  onStatus(status, error) {
    if (error) notify(`Not saved: ${error.message}`);
    else if (part("status").textContent === "Not saved") notify(null);
    part("status").textContent = status;
  },
});

const preview = newestOnly(async (number, shown) => {
  try {
    const answer = await call("POST", `${frames[number].url}/preview`, shown);
    if (number !== current || !annotation) return;
    stage.showGuides(answer);
    part("wall").src = answer.wall;
    part("setup").textContent = answer.setup;
    if (shown.defects === annotation.defects) showSizes(answer.defects);
  } catch (error) {
    if (number === current && part("notice").hidden) notify(error.message);
  }
});

function show(next) {
  const rows = part("defects").children;
  const typedInto = document.activeElement.matches("#defects input") && document.activeElement.closest("tr").outline;
  annotation = next;
  stage.show(annotation);
  for (const control of controls) control.refresh();
  // Rows are kept, so that a label that is being typed keeps the keyboard.
  while (rows.length < next.defects.length) part("defects").append(defectRow(rows.length));
  while (rows.length > next.defects.length) part("defects").lastChild.remove();
  next.defects.forEach(({ label, outline }, n) => {
    if (!same(rows[n].outline, outline)) showRow(rows[n], ["", "", "", ""], []);
    rows[n].outline = outline;
    rows[n].querySelector("input").value = label;
    if (same(typedInto, outline)) rows[n].querySelector("input").focus();
  });
  preview(current, annotation);
}

function commit(next) {
  show(next);
  saver.save(frames[current].url, next);
}

function change(changes, undoable = true) {
  if (!annotation) return;
  if (undoable) history.push(annotation);
  commit({ ...annotation, ...changes });
}

function movePose(changes, undoable = true) {
  const offset = changes.offset ?? annotation.offset;
  const inside = MAX_OFFSET / Math.max(Math.hypot(...offset), MAX_OFFSET);
  const state = annotation.state === "no_pipe" ? "draft" : annotation.state;
  const moved = { offset: offset.map((value) => value * inside), pose_by: "person", covariance: null };
  change({ ...changes, ...moved, state }, undoable);
}

const stage = new Stage(movePose, (outline) => {
  if (annotation.defects.length >= MOST_DEFECTS) return notify(`A frame holds up to ${MOST_DEFECTS} outlines.`);
  const state = annotation.state === "no_pipe" ? "draft" : annotation.state;
  change({ defects: [...annotation.defects, { label: "", outline }], state });
  part("defects").lastChild.querySelector("input").focus();
});

function control(id, title, step, range, read, write) {
  const slider = element("input", { type: "range", step, ariaLabel: title });
  const box = element("input", { type: "number", step: "any", id });
  let sliding = false;
  const set = (input, undoable) => {
    if (!annotation) return;
    const [low, high] = range();
    if (input.value !== "") write(Math.min(Math.max(+input.value, low), high), undoable);
    refresh();
  };
  const refresh = () => {
    [slider.min, slider.max] = range();
    slider.value = box.value = +read().toFixed(1);
  };
  slider.addEventListener("input", () => {
    set(slider, !sliding);
    sliding = true;
  });
  slider.addEventListener("change", () => (sliding = false));
  box.addEventListener("change", () => set(box, true));
  part("controls").append(element("div", {}, element("label", { htmlFor: id }, title), slider, box));
  return { refresh };
}

const withItem = (pair, n, value) => pair.map((old, index) => (index === n ? value : old));
const pointControl = (n, id, title, side) =>
  control(id, title, 0.1, () => [0, annotation.camera[side] - 1], () => annotation.vanishing_point_px[n],
    (value, undoable) => movePose({ vanishing_point_px: withItem(annotation.vanishing_point_px, n, value) }, undoable));
const offsetControl = (n, id, title) =>
  control(id, title, 0.1, () => [-100 * MAX_OFFSET, 100 * MAX_OFFSET], () => 100 * annotation.offset[n],
    (value, undoable) => movePose({ offset: withItem(annotation.offset, n, value / 100) }, undoable));
const controls = [
  pointControl(0, "u", "Vanishing x, px", "width"),
  offsetControl(0, "offset-x", "Camera right, % of r"),
  pointControl(1, "v", "Vanishing y, px", "height"),
  offsetControl(1, "offset-y", "Camera down, % of r"),
  control("roll", "Roll, degrees", 0.5, () => [-180, 180], () => ((annotation.roll_deg + 540) % 360) - 180,
    (roll_deg, undoable) => change({ roll_deg, roll_by: "person" }, undoable)),
];

function defectRow(n) {
  const label = element("input", { maxLength: 200, placeholder: "label", ariaLabel: `Label of defect ${n + 1}` });
  label.addEventListener("input", () =>
    change({ defects: withItem(annotation.defects, n, { ...annotation.defects[n], label: label.value }) }),
  );
  const remove = element("button", { ariaLabel: `Remove defect ${n + 1}`, onclick: once(() => removeDefect(n)) }, "×");
  const sizes = [0, 1, 2, 3].map(() => element("td"));
  const name = element("td", {}, `${n + 1} `, label, element("div", { className: "flags" }));
  return element("tr", {}, name, ...sizes, element("td", {}, remove));
}

function removeDefect(n) {
  if (n >= 0) change({ defects: annotation.defects.filter((_, index) => index !== n) });
}

function showSizes(defects) {
  defects.forEach((found, n) => {
    const size = (name, unit) => {
      const [value, spread] = [found[`${name}_${unit}`], found[`${name}_uncertainty_${unit}`]];
      const digits = spread < 0.3 ? 2 : spread < 10 ? 1 : 0;
      return value === null ? "–" : `${value.toFixed(digits)} ± ${spread.toFixed(digits)}`;
    };
    const texts = [size("area", "mm2"), size("length", "mm"), size("width", "mm"), found.clock ?? "–"];
    showRow(part("defects").children[n], texts, found.flags);
  });
}

function showRow(row, sizes, flags) {
  sizes.forEach((text, column) => (row.cells[column + 1].textContent = text));
  row.querySelector(".flags").textContent = flags.join(", ").replaceAll("_", " ");
}

function showState(frame, state) {
  frame.state = state;
  Object.assign(frame.button.lastChild, { className: state, textContent: state.replace("_", " ") });
  const settled = frames.filter((each) => ["done", "no_pipe"].includes(each.state));
  part("tally").textContent = `${settled.length} of ${frames.length} checked`;
}

async function open(number) {
  stage.finishOutline();
  if (!frames[number]) return;
  frames[current].button.ariaCurrent = false;
  frames[number].button.ariaCurrent = true;
  frames[number].button.scrollIntoView({ block: "nearest" });
  [current, annotation, history] = [number, null, []];
  const opened = ++visit;
  location.replace(`#${number + 1}`);
  stage.open(`${frames[number].url}/picture`);
  part("defects").replaceChildren();
  part("wall").removeAttribute("src");
  if (part("status").textContent !== "Not saved") notify(null);
  try {
    const { value, problem, edit } = await saver.read(frames[number].url);
    if (opened !== visit) return;
    if (problem && part("notice").hidden) notify(`The model has no estimate: ${problem}.`);
    edit();
    show(value);
  } catch (error) {
    if (opened === visit) notify(error.message);
  }
}

function settle(state) {
  stage.finishOutline();
  if (state === "no_pipe" && annotation.defects.length) {
    return notify("This frame has defects, which need a pipe. Remove them first.");
  }
  if (state === "done" && annotation.pose_by === "model" && !annotation.covariance) {
    return notify("This frame has no pose yet: drag the yellow point, or press X for no pipe.");
  }
  change({ state });
  open(current + 1);
}

async function estimate() {
  const opened = visit;
  try {
    const pose = await call("POST", `${frames[current].url}/estimate`, annotation);
    if (opened === visit) change({ ...pose, state: "draft" });
  } catch (error) {
    notify(error.message);
  }
}

function nudge(x, y, event) {
  const [key, step] = event.shiftKey ? ["offset", -0.005] : ["vanishing_point_px", 1];
  movePose({ [key]: [annotation[key][0] + x * step, annotation[key][1] + y * step] });
}

const [previous, next] = [-1, 1].map((step) => () => open(current + step));
const edits = {
  enter: () => (stage.outlining ? stage.finishOutline() : settle("done")),
  x: () => settle("no_pipe"),
  z: () => history.length && commit(history.pop()),
  m: estimate,
  g: () => stage.toggleGuides(),
  d: () => (stage.outlining ? stage.finishOutline() : stage.setOutlining(true)),
  escape: () => stage.setOutlining(false),
  delete: () => removeDefect(annotation.defects.length - 1),
  arrowleft: (event) => nudge(-1, 0, event),
  arrowright: (event) => nudge(1, 0, event),
  arrowup: (event) => nudge(0, -1, event),
  arrowdown: (event) => nudge(0, 1, event),
};
const moves = { p: previous, pageup: previous, n: next, pagedown: next };
const act = (key, event) => (moves[key] ?? (annotation && edits[key]))?.(event);

const buttons = { previous: "p", next: "n", done: "enter", "no-pipe": "x", undo: "z", estimate: "m", "show-guides": "g", outline: "d" };
const ONCE_A_PRESS = ["enter", "x", "d", "delete"];
for (const [id, key] of Object.entries(buttons)) {
  part(id).addEventListener("click", ONCE_A_PRESS.includes(key) ? once(() => act(key)) : () => act(key));
}
// After a click with the mouse, Enter must not press that button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

document.addEventListener("keydown", (event) => {
  const [key, target] = [event.key.toLowerCase(), event.target];
  if (target.matches("input:not([type=range])") && !key.startsWith("page")) {
    return ["enter", "escape"].includes(key) && !event.isComposing && target.blur();
  }
  const ownKey = target.matches("input") ? key.startsWith("arrow") : target.matches("button") && key === "enter";
  const combined = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (ownKey || combined || !(key in moves || key in edits)) return;
  event.preventDefault();
  if (!(event.repeat && ONCE_A_PRESS.includes(key))) act(key, event);
});
addEventListener("beforeunload", (event) => stage.isSketching && event.preventDefault());

const album = await call("GET", "/frames");
part("title").textContent = album.title;
frames = album.frames;
frames.forEach((frame, number) => {
  const state = element("span", { className: frame.state }, frame.state.replace("_", " "));
  frame.button = element("button", { title: frame.name, onclick: () => open(number) }, element("span", {}, frame.name), state);
  part("frames").append(element("li", {}, frame.button));
});
showState(frames[0], frames[0].state);
open(frames[location.hash.slice(1) - 1] ? location.hash.slice(1) - 1 : 0);
