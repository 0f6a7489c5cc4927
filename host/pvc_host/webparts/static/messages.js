// Errors at the foot of the page. Each topic has at most one, which goes when it is no longer true.
import { create } from "./elements.js";

const list = document.body.appendChild(create("div", { className: "messages" }));
const shown = new Map();

// An empty `text` clears the topic. A message that was dismissed stays away until it changes.
export function showMessage(topic, text) {
  if ((shown.get(topic)?.text ?? "") === (text ?? "")) return;
  shown.get(topic)?.element.remove();
  shown.delete(topic);
  if (!text) return;
  const dismiss = create("button", { ariaLabel: "Dismiss", onclick: () => element.remove() }, "×");
  const element = create("div", { className: "message", role: "alert" }, create("span", {}, text), dismiss);
  shown.set(topic, { text, element });
  list.append(element);
}
