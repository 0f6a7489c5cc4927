// A robot's card.
import { create, plural } from "/shared/elements.js";
import { actionText, ago, reading } from "./words.js";

function boxes({ objects, width, height }) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  return objects.map(({ label, box: [x, y, across, down] }) => {
    const box = create("div", { className: label === null ? "box unknown" : "box" });
    Object.assign(box.style, { left: share(x, width), width: share(across, width) });
    Object.assign(box.style, { top: share(y, height), height: share(down, height) });
    box.classList.toggle("low", y > height / 10); // there is room for the label above the object
    box.append(create("span", {}, label ?? "unknown"));
    return box;
  });
}

function lastAction({ action, reason, rule, seen, gone, created, heard }) {
  if (!action) return "";
  const cause = reason ? `because ${reason}` : rule ? `by rule ${rule}` : "by default";
  const onBoard = seen.length ? `. On board: ${seen.join(", ")}` : "";
  const title = gone || heard > created ? "Last action" : "Action";
  return `${title}: ${actionText(action.name, action.parameters)}, ${cause}${onBoard}`;
}

export function fillRobot(card, robot) {
  const part = (selector) => card.querySelector(selector);
  card.className = robot.gone ? "gone" : "";
  part("h3").textContent = robot.id;
  part("figure").hidden = !robot.picture;
  part("figure").classList.toggle("old", robot.picture_created < robot.heard);
  if (robot.picture && robot.picture !== card.item?.picture) {
    part("img").onload = () => part(".boxes").replaceChildren(...boxes(robot));
    part("img").src = `/images/${robot.picture}`;
  }
  part(".action").textContent = lastAction(robot);
  part(".trouble").textContent = robot.trouble;
  const readings = [...Object.entries(robot.position), ...Object.entries(robot.sensors)];
  part(".readings").textContent = [
    plural(robot.frames, "frame"),
    ...readings.map(([name, value]) => `${name} ${reading(value)}`),
  ].join(" · ");
  part("button").hidden = !robot.gone;
}

export function showAges(card, now) {
  const { gone, heard, picture, picture_created: pictured } = card.item;
  card.querySelector(".age").textContent = `${gone ? "Gone, " : ""}${ago(now - heard)}`;
  card.querySelector(".picture-age").textContent =
    picture && pictured < heard ? `This picture is from ${ago(now - pictured)}.` : "";
}
