// Words a plan for a dialog.

/** @import { Head, RestorePlan, WirePath } from "../api" */

const MAX_LISTED = 12;

/** @type {Record<string, string>} */
const VERBS = { added: "create", deleted: "delete", "mode-changed": "change the mode of" };

/**
 * A heading and its first few items. It is empty if there are none.
 * @param {string} heading
 * @param {string[]} items
 */
function section(heading, items) {
  const lines = items.slice(0, MAX_LISTED).map((item) => `• ${item.replaceAll("\n", " ")}`);
  if (items.length > MAX_LISTED) lines.push(`and ${items.length - MAX_LISTED} more`);
  return items.length > 0 ? [heading, ...lines].join("\n") : "";
}

/** @param {(string | false | null | undefined)[]} parts */
function paragraphs(...parts) {
  return parts.filter(Boolean).join("\n\n");
}

/** @param {Head} head */
function describeHead({ branch, head }) {
  return `${branch ?? "a detached HEAD"} at ${head?.slice(0, 7) ?? "no commit"}`;
}

/** @param {RestorePlan} plan */
function isEmpty({ changes, index, merging, head, rebuilt }) {
  return changes.length + index.length + rebuilt.length === 0 && merging === null && !head;
}

/**
 * What the plan does not do, or does otherwise than asked.
 * @param {RestorePlan} plan
 */
function describeCaveats({ revert, left_alone, warnings }) {
  /** @param {WirePath & {why: string}} snag */
  const withWhy = ({ path, why }) => `${path}: ${why}`;
  const leftAlone = left_alone.map(({ path, reason }) => `${path}: ${reason.replaceAll("-", " ")}`);
  return paragraphs(
    section("Conflicts:", revert?.conflicts.map(withWhy) ?? []),
    section(
      "Perhaps changed by someone else, so left alone:",
      revert?.unattributed.map(withWhy) ?? [],
    ),
    section("Left alone:", leftAlone),
    section("Note:", warnings),
  );
}

/** @param {RestorePlan} plan */
function describePlan(plan) {
  const { changes, edited_since, index, merging, head, rebuilt } = plan;
  /** @param {WirePath} file */
  const pathOf = (file) => file.path;
  const operation = plan.operation ?? "merge";
  return paragraphs(
    section(
      "Files:",
      changes.map(({ status, path }) => `${VERBS[status] ?? "replace"} ${path}`),
    ),
    section("Edited since, and kept in a checkpoint:", edited_since.map(pathOf)),
    section("Staged again as they were:", index.map(pathOf)),
    merging === true && `The ${operation} that was in progress is resumed.`,
    merging === false && `The ${operation} in progress is set aside.`,
    head && `HEAD moves from ${describeHead(head.from)} to ${describeHead(head.to)}.`,
    section("Git's directory is rebuilt in:", rebuilt.map(pathOf)),
    describeCaveats(plan),
    changes.length > 0 && "What is overwritten or deleted is saved first.",
  );
}

exports.describeCaveats = describeCaveats;
exports.describePlan = describePlan;
exports.isEmpty = isEmpty;
exports.paragraphs = paragraphs;
exports.section = section;
