// Ages, readings and rules, as an operator reads them.

export function ago(seconds) {
  const units = [["d", 86_400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? units.at(-1);
  return `${Math.floor(Math.max(seconds, 0) / size)} ${unit} ago`;
}

// Four significant digits, but whole numbers and the whole part of large ones stay as they are.
export const reading = (value) => String(Math.abs(value) < 1000 ? +value.toPrecision(4) : Math.round(value));

export function described(value) {
  if (typeof value === "number") return reading(value);
  if (Array.isArray(value)) return value.map(described).join(" or ");
  if (!value || typeof value !== "object") return String(value);
  return Object.entries(value).map(([key, inner]) => `${key} ${described(inner)}`).join(", ");
}

export function actionText(name, parameters = {}) {
  return Object.keys(parameters).length ? `${name} (${described(parameters)})` : name;
}

export function ruleText({ action, parameters, ...conditions }) {
  if (conditions.min_size) conditions.min_size = `${reading(100 * conditions.min_size)}%`;
  const within = conditions.last_seen?.within;
  if (within) conditions.last_seen = { ...conditions.last_seen, within: `${reading(within / 1000)} s` };
  const parts = Object.entries(conditions).map(([key, value]) => `${key}: ${described(value)}`);
  return `${parts.join("; ") || "always"} → ${actionText(action, parameters)}`;
}
