// The Review view, and the commands that start a review and keep or undo its parts.

const vscode = require("vscode");
const { pickTurn } = require("../operations/pick.js");
const { describeError, notify, registerCommands, withProgress } = require("../ui/messages.js");
const { count } = require("../ui/text.js");
const { TreeView, fileRow, icon, onClick, statusRemark } = require("../ui/tree.js");
const { ReviewEditors, diffOf } = require("./editors.js");
const { Review, hunksAt, statusOf } = require("./review.js");

/** @import { ReviewFile, ReviewHunk } from "../api" */
/** @import { Row } from "../ui/tree.js" */
/** @import { Workspace } from "../workspace.js" */
/** @typedef {Parameters<typeof hunksAt>[1]} LineChange */

/**
 * @param {Review} review
 * @returns {Row[]}
 */
function rowsOf(review) {
  const files = review.files.map((file) => ({
    ...fileRow(
      file,
      statusRemark({ ...file, status: statusOf(file) }) || count(file.hunks.length, "change"),
    ),
    id: file.path,
    contextValue: "file",
    command: file.directory ? undefined : onClick("vscode.diff", ...diffOf(review, file)),
  }));
  const snags = review.snags.map((snag) => ({
    ...fileRow(snag, snag.why),
    tooltip: `${snag.path} has a change that cannot be undone here: ${snag.why}.`,
    iconPath: icon("warning", "list.warningForeground"),
    command: onClick("vscode.open", review.folder.uriOf(snag.path)),
  }));
  return [...files, ...snags];
}

class ReviewView {
  /** @type {Review | undefined} */
  review;
  #isUndoing = false;

  /** @param {vscode.Disposable[]} disposables */
  constructor(disposables) {
    this.editors = new ReviewEditors(disposables);
    this.tree = new TreeView(
      "ckpt.review",
      () => (this.review ? rowsOf(this.review) : []),
      disposables,
    );
  }

  /** @param {Row | undefined} row */
  async start(row) {
    if (!row?.folder || !row.changes) return;
    const review = new Review(row.folder, row.changes.selection, row.changes.title);
    await withProgress("Comparing", review.refresh());
    if (review.files.length + review.snags.length === 0) {
      return notify("None of those changes is in the files now.");
    }
    this.review = review;
    await this.show();
    await vscode.commands.executeCommand("ckpt.review.focus");
    await this.editors.openAll();
  }

  async refresh() {
    try {
      await this.review?.refresh();
      await this.show();
    } catch (error) {
      this.tree.view.message = describeError(error);
    }
  }

  async show() {
    const { review, tree } = this;
    const files = review?.files ?? [];
    tree.view.description = review?.title;
    tree.view.message =
      review && files.length === 0 ? "Nothing is left to keep or undo." : undefined;
    tree.view.badge = { value: files.length, tooltip: `${count(files.length, "file")} to review` };
    tree.refresh();
    this.editors.show(review);
    const paths = files.map((file) => review?.folder.uriOf(file.path).fsPath);
    await vscode.commands.executeCommand("setContext", "ckpt.reviewedPaths", paths);
    await vscode.commands.executeCommand("setContext", "ckpt.isReviewing", review !== undefined);
  }

  /**
   * @param {"keep" | "undo"} decision
   * @param {Row | vscode.Uri | undefined} target Without one, it is the open file.
   * @param {(file: ReviewFile) => ReviewHunk[]} choose
   */
  async decide(decision, target, choose) {
    // It is the second half of a double click.
    if (this.#isUndoing) return;
    const { review } = this;
    const where = target ?? vscode.window.activeTextEditor?.document.uri;
    const file =
      where instanceof vscode.Uri
        ? review?.fileAt(where)
        : review?.files.find(({ path }) => path === where?.id);
    const hunks = file ? choose(file) : [];
    if (!review || !file || hunks.length === 0)
      return notify("That change is not a part of the review.");
    if (decision === "keep") {
      review.keep(hunks);
    } else {
      const summary = `Undid ${count(hunks.length, "change")} in ${file.path}`;
      this.#isUndoing = true;
      await review.undo([file], hunks, { summary, isShown: true }).finally(() => {
        this.#isUndoing = false;
      });
    }
    await this.refresh();
  }

  /**
   * Decides on a mark in the gutter.
   * @param {"keep" | "undo"} decision
   * @param {vscode.Uri} uri
   * @param {LineChange | undefined} change
   */
  async decideOnMark(decision, uri, change) {
    const document = await vscode.workspace.openTextDocument(uri);
    // The mark's lines are those of the editor, and a hunk's those of the file on disk.
    if (document.isDirty) return notify("Save the file first, so that no unsaved text is lost.");
    await this.refresh();
    await this.decide(decision, uri, (file) => (change ? hunksAt(file.hunks, change) : []));
  }
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerReview(workspace, disposables) {
  const view = new ReviewView(disposables);
  disposables.push(workspace.changed.event(() => view.review && view.refresh()));
  registerCommands(disposables, {
    /** @param {Row | undefined} row */
    review: async (row) => view.start(row ?? (await pickTurn(workspace, "Review the changes of…"))),
    async reviewSinceTests() {
      const folder = await workspace.pickFolder();
      const passed = folder?.repo?.last_pass;
      if (!passed) return folder && notify("ckpt has not seen the tests pass in this folder yet.");
      // The range ends at a checkpoint, so the newest edits must be in one.
      await folder.post("hooks", { agent: "vscode", event: { type: "trigger", kind: "auto" } });
      await folder.refresh();
      // With `latest` as its end, it would take in the edits that the user makes while reviewing.
      const changes = {
        selection: { ref: `${passed.id}..${folder.repo?.latest?.id}` },
        title: "Since the tests passed",
      };
      await view.start({ folder, changes });
    },
    showReview: () => view.editors.openAll(),
    endReview() {
      view.review = undefined;
      return view.show();
    },
    async undoReview() {
      const files = view.review?.files ?? [];
      const hunks = files.flatMap((file) => file.hunks);
      if (hunks.length > 0)
        await view.review?.undo(files, hunks, {
          summary: "Undid the remaining changes",
          isShown: false,
        });
    },
    /** @param {Row | vscode.Uri | undefined} target */
    keepFile: (target) => view.decide("keep", target, (file) => file.hunks),
    /** @param {Row | vscode.Uri | undefined} target */
    undoFile: (target) => view.decide("undo", target, (file) => file.hunks),
    /** @type {(uri: vscode.Uri, hunk: ReviewHunk) => unknown} */
    keepHunk: (uri, hunk) => view.decide("keep", uri, () => [hunk]),
    /** @type {(uri: vscode.Uri, hunk: ReviewHunk) => unknown} */
    undoHunk: (uri, hunk) => view.decide("undo", uri, () => [hunk]),
    /** @type {(uri: vscode.Uri, changes: LineChange[], index: number) => unknown} */
    keepChange: (uri, changes, index) => view.decideOnMark("keep", uri, changes[index]),
    /** @type {(uri: vscode.Uri, changes: LineChange[], index: number) => unknown} */
    undoChange: (uri, changes, index) => view.decideOnMark("undo", uri, changes[index]),
  });
}

exports.registerReview = registerReview;
