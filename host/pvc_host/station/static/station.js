// Names come from robots and people, so they only ever go into textContent and value.
const byId = (id) => document.getElementById(id);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const plural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;
const nameKey = (name) => name.trim().toLowerCase().normalize();
const OFFLINE = "The station does not answer.";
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

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const request = body && { ...post, body: JSON.stringify(body) };
  const response = await fetch(new URL(`/api/${path}`, location.origin), request);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function change(path, body, form) {
  if (form?.inert) return;
  if (form) form.inert = true;
  changing = true;
  showButtons();
  try {
    await call(path, body);
    byId("message").textContent = "";
    form?.reset();
  } catch (error) {
    byId("message").textContent = error.message;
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

function fillRobot(card, robot) {
  card.querySelector("h3").textContent = robot.id;
  card.querySelector("figure").hidden = !robot.picture;
  const image = card.querySelector("img");
  if (robot.picture && robot.picture !== card.item?.picture) {
    image.onload = () => card.querySelector(".boxes").replaceChildren(...boxes(robot));
    image.src = `/images/${robot.picture}`;
  }
  const seen = robot.seen.length ? ` (on board: ${robot.seen.join(", ")})` : "";
  const reason = robot.reason ? `, because ${robot.reason}` : "";
  card.querySelector(".action").textContent = `Action: ${robot.action.name}${seen}${reason}`;
  const readings = [...Object.entries(robot.position), ...Object.entries(robot.sensors)];
  card.querySelector(".detail").textContent = [
    new Date(robot.created * 1000).toLocaleString(),
    plural(robot.frames, "frame"),
    ...readings.map(([name, value]) => `${name} ${value}`),
  ].join(" · ");
}

function boxes({ objects, width, height }) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  return objects.map(({ label, box: [x, y, across, down] }) => {
    const box = create("div", { className: label === null ? "box unknown" : "box" });
    Object.assign(box.style, { left: share(x, width), width: share(across, width) });
    Object.assign(box.style, { top: share(y, height), height: share(down, height) });
    box.classList.toggle("low", y > height / 10); // there is room for the label above the object
    box.append(create("span", { textContent: label ?? "unknown" }));
    return box;
  });
}

function fillGroup(card, group, { title, detail, verb, submit, reject }) {
  card.querySelector("h3").textContent = title;
  card.querySelector(".detail").textContent = detail;
  const picture = (id) => create("img", { loading: "lazy", alt: "", src: `/images/${id}` });
  card.querySelector(".pictures").replaceChildren(...group.pictures.map(picture));
  const form = card.querySelector("form");
  const [input, button, rejectButton] = form.elements;
  const namesake = () =>
    state.classes.find(({ name }) => name !== group.name && nameKey(name) === nameKey(input.value));
  button.textContent = verb;
  input.oninput = () => (button.textContent = namesake() ? "Merge" : verb);
  form.onreset = () => (button.textContent = verb);
  form.onsubmit = (event) => {
    event.preventDefault();
    change(...submit(input.value, namesake()), form);
  };
  rejectButton.onclick = onFirstClick(() => change(...reject));
}

function fillCluster(card, cluster) {
  fillGroup(card, cluster, {
    title: plural(cluster.samples.length, "view"),
    detail: "",
    verb: "Name",
    submit: (name) => ["name_cluster", { ids: cluster.samples, name }],
    reject: ["reject_cluster", { ids: cluster.samples }],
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
    reject: ["reject", { name: entry.name }],
  });
}

async function refresh() {
  const asked = ++lastAsked;
  const fresh = await call("state").catch(() => null);
  if (asked !== lastAsked) return;
  const message = byId("message");
  if (!fresh || message.textContent === OFFLINE) message.textContent = fresh ? "" : OFFLINE;
  if (!fresh) return;
  const renamed = JSON.stringify(state?.classes) !== JSON.stringify(fresh.classes);
  if (state && state.last_change?.id !== fresh.last_change?.id) settle();
  state = fresh;
  const { stored, refused, expired } = state.counts;
  byId("counts").textContent = `${plural(stored, "frame")}, ${refused} refused, ${expired} expired`;
  byId("undo").hidden = !state.last_change;
  byId("undo").textContent = `Undo: ${state.last_change?.description}`;
  byId("redo").hidden = !state.undone_change;
  byId("redo").textContent = `Redo: ${state.undone_change?.description}`;
  showCards(byId("robots"), "robot", state.robots, fillRobot);
  showCards(byId("clusters"), "group", state.clusters, fillCluster);
  showCards(byId("classes"), "group", state.classes, fillClass);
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
