// One review: the changes of a turn, a session or a range that are neither kept nor undone yet.
//
// It is the plan of a revert. So each file is compared with what it would be without those changes,
// and the edits that others have made since do not show.

const { apply, report } = require("../operations/apply.js");

/** @import * as vscode from "vscode" */
/** @import { ReviewFile, ReviewHunk, Selection, Snag, WirePath } from "../api" */
/** @import { Folder } from "../workspace.js" */

const SCHEME = "ckpt-review";

class Review {
  /** @type {ReviewFile[]} */
  files = [];
  /** @type {Snag[]} The changes that cannot be undone one by one, or may be someone else's. */
  snags = [];
  /** @type {string[]} The ids of the hunks. */
  #kept = [];
  #refreshes = 0;

  /**
   * @param {Folder} folder
   * @param {Selection} selection
   * @param {string} title
   */
  constructor(folder, selection, title) {
    this.folder = folder;
    this.selection = selection;
    this.title = title;
  }

  async refresh() {
    const refresh = ++this.#refreshes;
    const request = { ...this.selection, dry_run: true, review: { kept: this.#kept } };
    const { plan } = await this.folder.post("revert", request);
    // An earlier request may be answered after a later one.
    if (refresh !== this.#refreshes) return;
    this.files = plan.review ?? [];
    const leftAlone = plan.left_alone.filter(({ reason }) => reason !== "cache");
    this.snags = [
      ...(plan.revert?.conflicts ?? []),
      ...(plan.revert?.unattributed ?? []),
      ...leftAlone.map(({ path, reason }) => ({ path, why: reason.replaceAll("-", " ") })),
    ];
  }

  /** @param {vscode.Uri | undefined} uri The file itself, or its original. */
  fileAt(uri) {
    return this.files.find((file) => this.folder.uriOf(file.path).path === uri?.path);
  }

  /**
   * The document with the file's text from before the changes.
   * @param {WirePath} file
   */
  originalUri(file) {
    return this.folder.uriOf(file.path).with({ scheme: SCHEME });
  }

  /** @param {ReviewHunk[]} hunks */
  keep(hunks) {
    this.#kept.push(...hunks.map((hunk) => hunk.id));
  }

  /**
   * @param {ReviewFile[]} files
   * @param {ReviewHunk[]} hunks
   * @param {{summary: string, isShown: boolean}} options
   */
  async undo(files, hunks, { summary, isShown }) {
    const paths = files.map(({ path, path_b64 }) => ({ path, path_b64 }));
    const done = await apply(this.folder, {
      route: "revert",
      request: { ...this.selection, paths, hunks: hunks.map((hunk) => hunk.id) },
      button: "Undo Changes",
      question: () => `Undo these changes of “${this.title}”?`,
      isShown,
    });
    if (done) report(this.folder, summary, done);
  }
}

/**
 * The hunks that a range of the editor's own diff stands for. The two may cut a change differently.
 * @param {ReviewHunk[]} hunks
 * @param {{modifiedStartLineNumber: number, modifiedEndLineNumber: number}} change
 */
function hunksAt(hunks, { modifiedStartLineNumber, modifiedEndLineNumber }) {
  // For removed lines the end is 0, and the start is the line above them.
  const start = modifiedEndLineNumber === 0 ? modifiedStartLineNumber : modifiedStartLineNumber - 1;
  const end = modifiedEndLineNumber === 0 ? start : modifiedEndLineNumber;
  return hunks.filter(
    (hunk) => !hunk.is_mode && hunk.lines_before <= end && start <= hunk.lines_before + hunk.lines,
  );
}

/**
 * The status of a file as the reviewed work left it, which is the opposite of what a revert does.
 * @param {ReviewFile} file
 */
function statusOf({ status }) {
  return status === "added" ? "deleted" : status === "deleted" ? "added" : status;
}

exports.Review = Review;
exports.SCHEME = SCHEME;
exports.hunksAt = hunksAt;
exports.statusOf = statusOf;
