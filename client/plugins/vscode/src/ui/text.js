// Wording that several views share. Prompts and file names are untrusted, and must stay text.

const path = require("node:path");

/** @import { Checkpoint, FileChange } from "../api" */

const ZERO_WIDTH_SPACE = "\u200b";
const MAX_LINE = 200;
const GENERATED_NAME = /^manual-\d{8}T/;

/**
 * For a notification, in which `[text](command:...)` would become a link that runs a command.
 * @param {string} text
 */
function withoutLinks(text) {
  return text.replaceAll("](", `]${ZERO_WIDTH_SPACE}(`);
}

/**
 * For a quick pick, in which `$(name)` would become an icon.
 * @param {string} text
 */
function withoutIcons(text) {
  return text.replaceAll("$(", `$${ZERO_WIDTH_SPACE}(`);
}

/** @param {string} text */
function oneLine(text) {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > MAX_LINE ? `${line.slice(0, MAX_LINE)}…` : line;
}

/** @param {string} text */
function capitalize(text) {
  return text.replace(/^./, (first) => first.toUpperCase());
}

/**
 * @param {number} number
 * @param {string} noun
 */
function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} time */
function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60
    ? `${Math.floor(minutes / 60)}h ago`
    : `${Math.floor(minutes / 1440)}d ago`;
}

/** @param {string} id */
function shortId(id) {
  return id.slice(0, 8);
}

/**
 * The last names of the first few paths.
 * @param {FileChange[]} changes
 * @param {number} total
 */
function fileNames(changes, total) {
  const names = changes.slice(0, 3).map((change) => path.basename(change.path));
  return names.join(", ") + (total > names.length ? ` and ${total - names.length} more` : "");
}

/** @type {Record<string, string>} */
const KIND_TITLES = {
  "tests-passing": "Tests passed",
  verified: "Verified",
  "pre-refactor": "Before a refactor",
  "pre-deploy": "Before a deploy",
  "pre-compact": "Before compaction",
  "session-end": "Session ended",
};

/**
 * Whether it is the state before or after a restore. Its description then says which restore.
 * @param {Checkpoint} step
 */
function isPartOfRestore({ kind, created_by }) {
  return kind === "pre-restore-safety" || (kind === "auto" && created_by === "restore");
}

/**
 * Says in a few words what a checkpoint is.
 * @param {Checkpoint} step
 */
function stepTitle(step) {
  const title = KIND_TITLES[step.kind];
  if (title) return step.test?.partial ? `${title} (partial)` : title;
  if (step.kind === "manual") return GENERATED_NAME.test(step.name) ? "Saved" : step.name;
  if (isPartOfRestore(step)) return capitalize(step.description ?? "A restore");
  if (step.git_action) return `git ${oneLine(step.git_action)}`;
  if (!step.parent) return "First checkpoint";
  return fileNames(step.changes, step.files_changed) || "No changes";
}

/**
 * What led to a checkpoint, beyond its title.
 * @param {Checkpoint} step
 */
function stepCause(step) {
  const parts = [];
  if (step.test && !step.test.passed) parts.push("tests failed");
  if (step.git_operation) parts.push(`${step.git_operation} in progress`);
  const isInTitle = step.git_action || isPartOfRestore(step);
  const message = step.description === step.prompt ? null : step.description;
  const cause = step.command ?? message;
  if (cause && !isInTitle) parts.push(oneLine(cause));
  return parts.join(" · ");
}

/**
 * A hover. It is a plain string, and not Markdown.
 * @param {Checkpoint} step
 */
function stepTooltip(step) {
  const { test } = step;
  const lines = [
    `${shortId(step.id)}  ${new Date(step.created_at).toLocaleString()}`,
    step.git?.branch && `Branch: ${step.git.branch}`,
    step.prompt && `Prompt: ${oneLine(step.prompt)}`,
    step.command && `Command: ${oneLine(step.command)}`,
    test &&
      `Tests ${test.passed ? "passed" : "failed"}: ${test.failing[0] ?? test.command ?? "a report"}`,
    step.parent ? `${count(step.files_changed, "file")} changed` : count(step.files, "file"),
  ];
  return lines.filter(Boolean).join("\n");
}

exports.ago = ago;
exports.capitalize = capitalize;
exports.count = count;
exports.fileNames = fileNames;
exports.oneLine = oneLine;
exports.shortId = shortId;
exports.stepCause = stepCause;
exports.stepTitle = stepTitle;
exports.stepTooltip = stepTooltip;
exports.withoutIcons = withoutIcons;
exports.withoutLinks = withoutLinks;
