import { byId, create, plural } from "/shared/elements.js";
import { showMessage } from "/shared/messages.js";
import { call } from "/shared/server.js";
import { showMap } from "./map.js";
import { fillRobot, showAges } from "./robots.js";
import { ruleText } from "./words.js";

const nameKey = (name) => name.trim().toLowerCase().normalize();
const PATIENCE_MS = 10_000; // a frozen station keeps the connection open, and never answers
const SETTLE_MS = 700; // longer than a double click
let state;
let lastAsked = 0;
let changing = false;
let settling = null;

// After a change, another card or another step of the history lies under the pointer. Buttons that
// act on one click wait until a person can have seen that.
function settle() {
  clearTimeout(settling);
  settling = setTimeout(() => {
    settling = null;
    showButtons();
  }, SETTLE_MS);
  showButtons();
}

function showButtons() {
  const waiting = changing || settling !== null;
  for (const button of document.querySelectorAll(".one-click")) button.disabled = waiting;
}

const onFirstClick = (act) => (event) => {
  if (event.detail <= 1) act();
};

async function change(path, body, form) {
  if (form?.inert) return;
  if (form) form.inert = true;
  changing = true;
  showButtons();
  try {
    await call("POST", `/api/${path}`, body);
    showMessage("change", "");
    form?.reset();
  } catch (error) {
    showMessage("change", error.message);
  }
  await refresh();
  if (form) form.inert = false;
  changing = false;
  settle();
}

// Cards are kept between refreshes, so that what is being typed survives. They keep their order
// while a person types in one or points at one.
function showCards(section, template, items, fill) {
  const old = new Map([...section.children].map((card) => [card.item.id, card]));
  const inUse = section.contains(document.activeElement) || section.matches(":hover");
  const cards = items.map((item) => {
    const card = old.get(item.id) ?? byId(template).content.firstElementChild.cloneNode(true);
    old.delete(item.id);
    if (JSON.stringify(card.item) !== JSON.stringify(item)) fill(card, item);
    card.item = item;
    return card;
  });
  for (const card of old.values()) card.remove();
  if (old.size && inUse) settle();
  cards.forEach((card, place) => {
    if (inUse && card.isConnected) return;
    const there = inUse ? null : section.children[place];
    if (there !== card) section.insertBefore(card, there);
  });
}

function fillRemovableRobot(card, robot) {
  fillRobot(card, robot);
  card.querySelector("button").onclick = onFirstClick(() => change("forget_robot", { robot: robot.id }));
}

function fillGroup(card, group, { title, detail, verb, submit, aside: [label, ...aside] }) {
  card.querySelector("h3").textContent = title;
  const unseen = "Its pictures have expired. A robot that sees it again supplies a new one.";
  card.querySelector(".detail").textContent = group.pictures.length ? detail : `${detail}. ${unseen}`;
  card.querySelector(".aside").textContent = label;
  card.querySelector(".aside").onclick = onFirstClick(() => change(...aside));
  const picture = (id) => create("img", { loading: "lazy", alt: "", src: `/images/${id}` });
  card.querySelector(".pictures").replaceChildren(...group.pictures.map(picture));
  const form = card.querySelector("form");
  form.hidden = !submit;
  const [input, button] = form.elements;
  const namesake = () =>
    state.classes.find(({ name }) => name !== group.name && nameKey(name) === nameKey(input.value));
  input.oninput = () => (button.textContent = namesake() ? "Merge" : verb);
  input.oninput();
  form.onreset = () => (button.textContent = verb);
  form.onsubmit = (event) => {
    event.preventDefault();
    change(...submit(input.value, namesake()), form);
  };
}

function fillCluster(card, cluster) {
  fillGroup(card, cluster, {
    title: plural(cluster.samples.length, "view"),
    detail: "Not yet a class",
    verb: "Name",
    submit: (name) => ["name_cluster", { ids: cluster.samples, name }],
    aside: ["Reject", "reject_cluster", { ids: cluster.samples }],
  });
}

function fillClass(card, entry) {
  card.className = entry.state;
  fillGroup(card, entry, {
    title: entry.name,
    detail: plural(entry.samples, "image") + (entry.state === "provisional" ? ", not yet named" : ""),
    verb: "Rename",
    submit: (name, other) =>
      other
        ? ["merge", { name: entry.name, into: other.name }]
        : ["rename", { old: entry.name, new: name }],
    aside: ["Reject", "reject", { name: entry.name }],
  });
}

function fillRejected(card, entry) {
  fillGroup(card, entry, {
    title: entry.name,
    detail: plural(entry.samples, "image"),
    aside: ["Restore", "restore", { name: entry.name }],
  });
}

// The station may make a cluster a class, or join it to another, while a person types its name.
function keepingDrafts(update) {
  const drafts = [...byId("clusters").children]
    .map((card) => ({ views: card.item.samples, input: card.querySelector("input") }))
    .filter(({ input }) => input.value);
  const focused = document.activeElement;
  update();
  for (const { views, input } of drafts.filter(({ input }) => !input.isConnected)) {
    const heir =
      [...byId("classes").children].find(({ item }) => views.includes(item.first_sample)) ??
      [...byId("clusters").children].find(({ item }) => item.samples.some((id) => views.includes(id)));
    if (!heir) {
      showMessage("change", `The objects that you were naming "${input.value}" are now in a class.`);
      continue;
    }
    const next = Object.assign(heir.querySelector("input"), { value: input.value });
    next.oninput();
    if (input === focused) next.focus();
  }
}

function showRules({ file, rules, default: otherwise, fault }) {
  byId("rules").replaceChildren(...rules.map((rule) => create("li", {}, ruleText(rule))));
  byId("rules-default").textContent = file
    ? `Otherwise → ${otherwise}. These are from ${file}.`
    : `The station was started without --rules, so every action is ${otherwise}.`;
  const warning = fault ? `The rules file has a mistake, so the last good rules stay in force.\n${fault}` : "";
  byId("rules-fault").textContent = warning;
  showMessage("rules", warning);
}

function showStale(why) {
  document.body.classList.toggle("stale", Boolean(why));
  showMessage("station", why);
}

async function refresh() {
  const asked = ++lastAsked;
  const fresh = await call("GET", "/api/state", undefined, {}, PATIENCE_MS).catch((error) => error);
  if (asked !== lastAsked) return;
  if (fresh instanceof Error) {
    showStale(fresh.status ? fresh.message : "The station does not answer. What is shown is out of date.");
    return;
  }
  showStale(fresh.working ? "" : "The station is not taking frames, so its robots have stopped.");
  if (fresh.rules && JSON.stringify(state?.rules) !== JSON.stringify(fresh.rules)) showRules(fresh.rules);
  const renamed = JSON.stringify(state?.classes) !== JSON.stringify(fresh.classes);
  if (state && state.last_change?.id !== fresh.last_change?.id) settle();
  state = fresh;
  const { stored, refused, expired } = state.counts;
  byId("counts").textContent = `${plural(stored, "frame")}, ${refused} refused, ${expired} expired`;
  byId("undo").hidden = !state.last_change;
  byId("undo").textContent = `Undo: ${state.last_change?.description}`;
  byId("redo").hidden = !state.undone_change;
  byId("redo").textContent = `Redo: ${state.undone_change?.description}`;
  showCards(byId("robots"), "robot", state.robots, fillRemovableRobot);
  for (const card of byId("robots").children) showAges(card, state.now);
  keepingDrafts(() => {
    showCards(byId("clusters"), "group", state.clusters, fillCluster);
    showCards(byId("classes"), "group", state.classes, fillClass);
  });
  showCards(byId("rejected"), "group", state.rejected, fillRejected);
  showMap(state);
  showButtons();
  if (renamed) {
    byId("names").replaceChildren(...state.classes.map(({ name }) => new Option("", name)));
  }
}

byId("undo").onclick = onFirstClick(() => {
  const { id, images_removed: removed } = state.last_change;
  if (removed && !confirm(`Remove ${plural(removed, "learned image")} from the station?`)) return;
  change("undo", { expected: id });
});
byId("redo").onclick = onFirstClick(() => change("redo", { expected: state.undone_change.id }));
for (;;) {
  if (!document.hidden || !state) await refresh();
  await new Promise((wake) => setTimeout(wake, 1000));
}
