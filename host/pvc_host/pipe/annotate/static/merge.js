// Joins the changes that two tabs made to one annotation.

import { mergeList, mergeValue, same } from "/shared/saving.js";

const POSE_KEYS = ["format", "vanishing_point_px", "offset", "pose_by", "covariance", "oval", "oval_error", "doubts"];
const pose = (annotation) => Object.fromEntries(POSE_KEYS.map((key) => [key, annotation[key]]));
const roll = ({ roll_deg, roll_by }) => ({ roll_deg, roll_by });

export function merge(base, mine, theirs) {
  const part = (of) => mergeValue(of(base), of(mine), of(theirs));
  const defects = mergeList(base.defects, mine.defects, theirs.defects, ({ outline }) => String(outline));
  const merged = { ...theirs, ...part(pose), ...part(roll), defects, state: part(({ state }) => state) };
  // The model's pose belongs to the lens that it was found under.
  if (merged.pose_by === "model" && !same(mine.camera, theirs.camera)) Object.assign(merged, pose(theirs));
  // A pose is checked only if someone who saw that very pose said so.
  const isChecked = [mine, theirs].some((side) => side.state === "done" && same(pose(side), pose(merged)));
  if ((merged.state === "done" && !isChecked) || (merged.state === "no_pipe" && defects.length)) {
    merged.state = isChecked ? "done" : "draft";
  }
  return merged;
}
