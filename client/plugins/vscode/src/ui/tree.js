// A tree view whose rows bring their own children.

const path = require("node:path");
const vscode = require("vscode");
const { describeError } = require("./messages.js");
const { stepTitle } = require("./text.js");

/** @import { Checkpoint, FileChange, Selection, WirePath } from "../api" */
/** @import { Folder } from "../workspace.js" */

/**
 * A row, with what its commands act on.
 * @typedef {vscode.TreeItem & {
 *   children?: () => Row[] | Promise<Row[]>,
 *   folder?: Folder,
 *   step?: Checkpoint,
 *   changes?: {selection: Selection, title: string},
 *   version?: {ref: string, file: WirePath},
 * }} Row
 */

class TreeView {
  /** @type {vscode.EventEmitter<void>} */
  #changed = new vscode.EventEmitter();
  /** @type {Set<(rows: Row[]) => void>} Each answers a request for rows that is under way. */
  #waiting = new Set();

  /**
   * @param {string} id
   * @param {() => Row[] | Promise<Row[]>} topRows
   * @param {vscode.Disposable[]} disposables
   */
  constructor(id, topRows, disposables) {
    /** @type {vscode.TreeDataProvider<Row>} */
    const treeDataProvider = {
      onDidChangeTreeData: this.#changed.event,
      getTreeItem: (row) => row,
      getChildren: (row) =>
        new Promise((answer) => {
          this.#waiting.add(answer);
          rowsOrError(row ? row.children : topRows).then((rows) => {
            this.#waiting.delete(answer);
            answer(rows);
          });
        }),
    };
    this.view = vscode.window.createTreeView(id, { treeDataProvider });
    disposables.push(this.view);
  }

  /** The editor asks for the rows again, once the view is visible. */
  refresh() {
    this.#changed.fire();
  }

  /** Answers with no rows, since the editor shows nothing new until its earlier requests have ended. */
  stopWaiting() {
    for (const answer of this.#waiting) answer([]);
  }
}

/**
 * @param {Row["children"]} load
 * @returns {Promise<Row[]>}
 */
async function rowsOrError(load) {
  try {
    return (await load?.()) ?? [];
  } catch (error) {
    return [{ label: describeError(error), iconPath: icon("warning") }];
  }
}

/**
 * @param {string} name
 * @param {string} [color]
 */
function icon(name, color) {
  return new vscode.ThemeIcon(name, color ? new vscode.ThemeColor(color) : undefined);
}

/**
 * @param {string} command
 * @param {...unknown} args
 * @returns {vscode.Command}
 */
function onClick(command, ...args) {
  return { command, title: "Open", arguments: args };
}

/**
 * A row with the file's own icon, its name, its directory and a remark.
 * @param {WirePath & {directory?: boolean}} file
 * @param {string} remark
 * @returns {Row}
 */
function fileRow(file, remark) {
  const dir = path.dirname(file.path);
  return {
    label: path.basename(file.path),
    description: [dir !== "." && dir, remark].filter(Boolean).join(" · "),
    tooltip: file.path,
    // A scheme of our own keeps git's colours and letters for the current file off the row.
    resourceUri: vscode.Uri.from({ scheme: "ckpt-row", path: `/${file.path}` }),
    iconPath: file.directory ? vscode.ThemeIcon.Folder : vscode.ThemeIcon.File,
  };
}

/** @param {FileChange} change */
function statusRemark({ status }) {
  return status === "modified" ? "" : status.replace("-", " ");
}

/** @param {Checkpoint} step */
function hasChanges(step) {
  return step.parent !== null && step.files_changed > 0;
}

/**
 * What a review or a revert of a step is about.
 * @param {Checkpoint} step
 */
function changesOf(step) {
  return { selection: { ref: `${step.parent}..${step.id}` }, title: stepTitle(step) };
}

/** @param {Checkpoint} step */
function stepIcon(step) {
  if (step.test) {
    return step.test.passed
      ? icon("pass", "testing.iconPassed")
      : icon("error", "testing.iconFailed");
  }
  if (step.pinned) return icon("pinned");
  if (step.kind === "manual") return icon("bookmark");
  if (step.kind === "session-end") return icon("debug-stop");
  if (step.kind !== "auto") return icon("shield");
  if (step.git_action || step.git_operation) return icon("git-commit", "charts.blue");
  if (step.created_by === "restore") return icon("history");
  return icon(step.command ? "terminal" : "edit");
}

exports.TreeView = TreeView;
exports.changesOf = changesOf;
exports.fileRow = fileRow;
exports.hasChanges = hasChanges;
exports.icon = icon;
exports.onClick = onClick;
exports.statusRemark = statusRemark;
exports.stepIcon = stepIcon;
