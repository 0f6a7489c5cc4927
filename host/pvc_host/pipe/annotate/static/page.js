// The annotation being edited: opening, changing, undoing and saving it, and the keys that do so.

import { byId } from "/shared/elements.js";
import { History } from "/shared/history.js";
import { showMessage } from "/shared/messages.js";
import { Saver, same } from "/shared/saving.js";
import { call, newestOnly } from "/shared/server.js";
import { Stage } from "/shared/stage.js";
import { DefectList, FrameList, once } from "./lists.js";
import { merge } from "./merge.js";
import { Outlines } from "./outlines.js";
import { MAX_OFFSET, createControls, dragHandle, drawGuides, drawHandles } from "./pose.js";
import { Sketch } from "./sketch.js";

const MOST_DEFECTS = 200;
const RETRY_MS = 2000;
const NO_SERVER = `pvc does not answer. Start it again with --port ${location.port}, and this page goes on.`;

const album = await call("GET", "/frames");
const { frames } = album;
const history = new History();
let current = 0;
let visit = 0; // counts the openings of frames, so that a late answer to an earlier one is dropped
let annotation = null;
let problem = null; // why the model found no pose
let isBusy = false; // a frame is loading, or a crack is being followed
let waiting = []; // what was asked for meanwhile
let typedAhead = null; // the label of that crack
let retry;

const frameList = new FrameList(album, (number) => {
  waiting = [];
  open(number);
});
const defectList = new DefectList({
  onLabel: (n, label, group) => changeDefect(n, { label }, group),
  onSelect: select,
  onRemove: removeDefect,
});
const showControls = createControls(movePose, change);
const stage = new Stage(byId("stage"), {
  onPress(point, event) {
    if (!annotation || isBusy) return null;
    refuse(null);
    if (sketch.tool) return sketch.press(point);
    return dragHandle(event.target.id, point, annotation, movePose) ?? outlines.press(point, event);
  },
  onClick: (target) => select(+(target.dataset.defect ?? -1)),
  onZoom() {
    byId("stage").setAttribute("font-size", 15 * stage.unit);
    byId("zoom").textContent = annotation ? `${Math.round(100 / stage.unit)}%` : "";
    if (annotation) drawHandles(annotation, stage.unit);
    outlines.draw();
    sketch.draw();
  },
});
const outlines = new Outlines(stage, (n, outline) => changeDefect(n, { outline }));
const sketch = new Sketch(stage, { onOutline: addDefect, onCrack: followCrack, onSketch: showTools });
byId("stage").addEventListener("dblclick", () => sketch.tool === "outline" && !sketch.lacksCorners && sketch.finish());

const numberOf = (url) => frames.findIndex((frame) => frame.url === url);
const saver = new Saver({
  merge,
  onSaved: (url, { state }) => frameList.setState(numberOf(url), state),
  onMerged(url, merged, theirs, byOthers) {
    const frame = numberOf(url);
    if (byOthers) {
      showMessage("merge", `${frames[frame].name} was also changed elsewhere, and now has both changes. Please check it.`);
      // Undoing to an earlier step of this tab could take back the others' work as well.
      history.forget((step) => step.frame === frame);
      if (!same(merged, theirs)) history.record({ frame, before: theirs, after: merged });
    } else {
      refuse("An outline enclosed nothing: draw around the defect, not along it.");
    }
    if (frame === current && annotation) show(merged);
  },
  onStatus(status, error) {
    if (error || status === "Saved") report("save", error, "Not saved: ");
    Object.assign(byId("status"), { textContent: status, className: error ? "bad" : "detail" });
  },
});

// Says why the last thing that was asked for was not done. The next thing clears it.
const refuse = (text) => showMessage("action", text);

// Shows how a call went. An error without a status got no answer at all.
function report(topic, error, lead = "") {
  showMessage("server", error && !error.status ? NO_SERVER : null);
  showMessage(topic, error?.status ? lead + error.message : null);
}

// Tries again unless the server has refused what was sent, which would stay so.
function retryLater(error, work) {
  clearTimeout(retry);
  if (error.status !== 400) retry = setTimeout(work, RETRY_MS);
}

const preview = newestOnly(async () => {
  const [opened, shown] = [visit, annotation];
  if (!shown) return;
  try {
    const answer = await call("POST", `${frames[current].url}/preview`, shown);
    if (opened !== visit) return;
    report("preview", null);
    drawGuides(answer, stage.size);
    byId("wall").src = answer.wall;
    byId("setup").textContent = answer.setup;
    byId("doubt").hidden = !answer.is_doubtful;
    if (shown.defects === annotation.defects) defectList.showSizes(answer.texts);
  } catch (error) {
    if (opened !== visit) return;
    report("preview", error.status === 404 && byId("status").matches(".bad") ? null : error);
    retryLater(error, preview);
  }
});

const hasNoPose = () => annotation.pose_by === "model" && !annotation.covariance;

function show(next) {
  annotation = next;
  if (next) {
    stage.setSize(next.camera.width, next.camera.height);
    drawHandles(next, stage.unit);
  }
  byId("stage").classList.toggle("empty", !next);
  outlines.show(next?.defects.map(({ outline }) => outline) ?? []);
  defectList.show(next?.defects ?? []);
  defectList.select(outlines.selected);
  showControls(next);
  showTools();
  const lacksPose = next && problem && hasNoPose() && next.state !== "no_pipe";
  showMessage("pose", lacksPose ? `The model has no estimate: ${problem}.` : null);
  preview();
}

function showTools() {
  byId("stage").classList.toggle("drawing", Boolean(sketch.tool));
  for (const tool of ["outline", "crack"]) byId(tool).ariaPressed = sketch.tool === tool;
  const help = sketch.tool ?? (outlines.selected < 0 ? "pose" : "edit");
  for (const each of byId("help").children) each.hidden = each.dataset.help !== help;
  byId("undo").ariaDisabled = !(history.canUndo || sketch.history.canUndo);
  byId("redo").ariaDisabled = !(history.canRedo || sketch.history.canRedo);
}

function select(number) {
  outlines.selected = number;
  outlines.draw();
  defectList.select(number);
  showTools();
}

function commit(next) {
  refuse(null);
  showMessage("merge", null);
  show(next);
  saver.save(frames[current].url, next);
}

function change(changes, group) {
  if (!annotation) return;
  const after = { ...annotation, ...changes };
  if (!same(annotation, after)) history.record({ frame: current, before: annotation, after }, group);
  commit(after);
}

const stateWithPipe = () => (annotation.state === "no_pipe" ? "draft" : annotation.state);

function movePose(changes, group) {
  const offset = changes.offset ?? annotation.offset;
  const inside = MAX_OFFSET / Math.max(Math.hypot(...offset), MAX_OFFSET);
  const moved = { offset: offset.map((value) => value * inside), pose_by: "person", covariance: null };
  change({ ...changes, ...moved, state: stateWithPipe() }, group);
}

function addDefect(outline, label = "") {
  if (annotation.defects.length >= MOST_DEFECTS) return refuse(`A frame holds up to ${MOST_DEFECTS} outlines.`);
  change({ defects: [...annotation.defects, { label, outline }], state: stateWithPipe() });
  toggleLayer("outlines", true);
  defectList.focus(annotation.defects.length - 1);
}

function changeDefect(n, changes, group) {
  change({ defects: annotation.defects.with(n, { ...annotation.defects[n], ...changes }) }, group);
}

function removeDefect(n) {
  if (n >= 0) change({ defects: annotation.defects.toSpliced(n, 1) });
}

function toggleLayer(name, isShown = byId(`show-${name}`).ariaPressed !== "true") {
  byId("stage").classList.toggle(`no-${name}`, !isShown);
  byId(`show-${name}`).ariaPressed = isShown;
}

// Undo or redo: of the sketch's last stroke if there is one, and otherwise of the last change to any frame.
function travel(direction) {
  const stroke = sketch.history[direction]();
  if (stroke) return sketch.show(stroke.after);
  if (sketch.isBegun) return;
  sketch.choose(null);
  const step = history[direction]();
  if (!step) return;
  // Another tab may have changed the frame since this one left it.
  const apply = () => annotation && commit(same(step.before, annotation) ? step.after : merge(step.before, step.after, annotation));
  if (step.frame === current && annotation) return apply();
  waiting.unshift(apply);
  open(step.frame);
}

function resume() {
  isBusy = false;
  while (waiting.length && !isBusy) waiting.shift()();
}

async function open(number) {
  sketch.finish();
  if (!frames[number]) return;
  const opened = ++visit;
  if (number !== current) stage.fit();
  [current, isBusy, typedAhead] = [number, true, null];
  frameList.setCurrent(number);
  location.replace(`#${number + 1}`);
  stage.showPicture(`${frames[number].url}/picture`);
  show(null);
  byId("guides").replaceChildren();
  byId("wall").removeAttribute("src");
  byId("doubt").hidden = true;
  for (const topic of ["action", "preview"]) showMessage(topic, null);
  clearTimeout(retry);
  try {
    const answer = await saver.read(frames[number].url);
    if (opened !== visit) return;
    report("open", null);
    problem = answer.problem;
    answer.edit();
    show(answer.value);
  } catch (error) {
    if (opened !== visit) return;
    report("open", error);
    retryLater(error, () => open(number));
  }
  resume();
}

function settle(state) {
  sketch.finish();
  if (state === "no_pipe" && annotation.defects.length) {
    return refuse("This frame has defects, which need a pipe. Remove them first.");
  }
  if (state === "done" && hasNoPose()) {
    return refuse("This frame has no pose yet: drag the yellow point, or press X for no pipe.");
  }
  change({ state });
  open(current + 1);
}

// Holds back the keys until the server has answered, so that they act in their order.
async function ask(what, body, use) {
  const opened = visit;
  isBusy = true;
  try {
    const answer = await call("POST", `${frames[current].url}/${what}`, body);
    if (opened === visit) use(answer);
  } catch (error) {
    if (opened === visit) report("action", error);
    preview(); // which tries until the server is back, and then clears the message
  }
  if (opened !== visit) return;
  typedAhead = null;
  resume();
}

function followCrack(ends) {
  typedAhead = { label: "", isEnded: false };
  ask("crack", { ends }, ({ outline }) => {
    addDefect(outline, typedAhead.label.slice(0, 200));
    if (typedAhead.isEnded) document.activeElement.blur();
  });
}

function nudge(x, y, event) {
  const [key, step] = event.shiftKey ? ["offset", -0.005] : ["vanishing_point_px", 1];
  movePose({ [key]: [annotation[key][0] + x * step, annotation[key][1] + y * step] }, event.key + current);
}

function endSketch() {
  if (sketch.lacksCorners) refuse("An outline needs three corners. Click another, or press Esc.");
  else sketch.finish();
}

function toggleTool(tool) {
  const [wasChosen, wasBegun] = [sketch.tool === tool, sketch.isBegun];
  sketch.finish();
  if (!wasChosen && !wasBegun) sketch.choose(tool);
}

const [previous, next] = [-1, 1].map((step) => () => open(current + step));
const moves = { p: previous, pageup: previous, n: next, pagedown: next };
const views = {
  "+": () => stage.zoomBy(1.5),
  "=": () => stage.zoomBy(1.5),
  "-": () => stage.zoomBy(1 / 1.5),
  0: () => stage.fit(),
  g: () => toggleLayer("guides"),
  h: () => toggleLayer("outlines"),
};
const undoing = { z: (event) => travel(event?.shiftKey ? "redo" : "undo"), y: () => travel("redo") };
const edits = {
  enter: () => (sketch.tool ? endSketch() : settle("done")),
  x: () => settle("no_pipe"),
  m: () => ask("estimate", annotation, (pose) => change({ ...pose, state: "draft" })),
  d: () => toggleTool("outline"),
  c: () => toggleTool("crack"),
  escape: () => (sketch.tool ? sketch.choose(null) : select(-1)),
  delete: () => removeDefect(outlines.selected < 0 ? annotation.defects.length - 1 : outlines.selected),
  arrowleft: (event) => nudge(-1, 0, event),
  arrowright: (event) => nudge(1, 0, event),
  arrowup: (event) => nudge(0, -1, event),
  arrowdown: (event) => nudge(0, 1, event),
};
const actions = { ...moves, ...views, ...undoing, ...edits };
const ONCE_A_PRESS = ["enter", "x", "d", "c", "delete"];

function act(key, event) {
  const run = () => {
    if (!(key in views)) refuse(null);
    if (annotation || !(key in edits)) actions[key](event);
  };
  const canSkipAhead = key in views || (key in moves && !annotation && !waiting.length);
  if (isBusy && !canSkipAhead) waiting.push(run);
  else run();
}

for (const button of document.querySelectorAll("[data-key]")) {
  const { key } = button.dataset;
  button.addEventListener("click", ONCE_A_PRESS.includes(key) ? once(() => act(key)) : () => act(key));
}
// After a click with the mouse, Enter must not press that button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

document.addEventListener("keydown", (event) => {
  const [typed, target, command] = [event.key.toLowerCase(), event.target, event.ctrlKey || event.metaKey];
  const key = (target.closest("#frames") && { arrowup: "p", arrowdown: "n" }[typed]) || typed;
  if (typedAhead && !typedAhead.isEnded && !command) {
    if (key.length === 1) typedAhead.label += event.key;
    if (key === "backspace") typedAhead.label = typedAhead.label.slice(0, -1);
    typedAhead.isEnded = ["enter", "escape"].includes(key);
    if (!key.startsWith("page")) return;
  }
  if (target.matches("input:not([type=range])") && !key.startsWith("page") && !(command && key in undoing)) {
    return ["enter", "escape"].includes(key) && !event.isComposing && target.blur();
  }
  const ownKey = target.matches("input") ? key.startsWith("arrow") : target.matches("button") && key === "enter";
  if (ownKey || event.altKey || (command && !(key in undoing)) || !(key in actions)) return;
  event.preventDefault();
  if (!(event.repeat && ONCE_A_PRESS.includes(key))) act(key, event);
});
addEventListener("beforeunload", (event) => sketch.isBegun && event.preventDefault());

byId("title").textContent = album.title;
open(frames[location.hash.slice(1) - 1] ? location.hash.slice(1) - 1 : 0);
