// Shows a review in editors: the original texts, the marks in the gutter, and the links above each hunk.

const vscode = require("vscode");
const { versionUri } = require("../ui/documents.js");
const { SCHEME, statusOf } = require("./review.js");

/** @import { ReviewFile } from "../api" */
/** @import { Review } from "./review.js" */

const NOT_TEXT = "ckpt cannot show this file as text. It can still be kept or undone as a whole.";

/**
 * The file, and the two sides of its diff. A side is missing if the file was added or deleted.
 * @param {Review} review
 * @param {ReviewFile} file
 * @returns {[vscode.Uri, vscode.Uri | undefined, vscode.Uri | undefined]}
 */
function sidesOf(review, file) {
  const uri = review.folder.uriOf(file.path);
  const status = statusOf(file);
  if (file.text === null) return [uri, undefined, review.originalUri(file)];
  return [
    uri,
    status === "added" ? undefined : review.originalUri(file),
    status === "deleted" ? undefined : uri,
  ];
}

/**
 * The arguments of `vscode.diff` for one file.
 * @param {Review} review
 * @param {ReviewFile} file
 */
function diffOf(review, file) {
  const empty = versionUri(review.folder, null, file);
  const [, original = empty, modified = empty] = sidesOf(review, file);
  return [original, modified, `${file.path} (review)`];
}

class ReviewEditors {
  /** @type {Review | undefined} */
  #review;
  /** @type {vscode.SourceControl | undefined} */
  #sourceControl;
  /** @type {vscode.EventEmitter<vscode.Uri>} */
  #originalChanged = new vscode.EventEmitter();
  /** @type {vscode.EventEmitter<void>} */
  #lensesChanged = new vscode.EventEmitter();

  /** @param {vscode.Disposable[]} disposables */
  constructor(disposables) {
    disposables.push(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
        onDidChange: this.#originalChanged.event,
        provideTextDocumentContent: (uri) => this.#originalText(uri),
      }),
      vscode.languages.registerCodeLensProvider(
        { scheme: "file" },
        {
          onDidChangeCodeLenses: this.#lensesChanged.event,
          provideCodeLenses: (document) => this.#lenses(document),
        },
      ),
      { dispose: () => this.#sourceControl?.dispose() },
    );
  }

  /** @param {Review | undefined} review */
  show(review) {
    if (review !== this.#review) {
      this.#review = review;
      this.#sourceControl?.dispose();
      this.#sourceControl = review && this.#addGutterMarks(review);
    }
    for (const { uri } of vscode.workspace.textDocuments) {
      if (uri.scheme === SCHEME) this.#originalChanged.fire(uri);
    }
    this.#lensesChanged.fire();
  }

  /** Opens all the changes in one tab. */
  async openAll() {
    const review = this.#review;
    const files = review?.files.filter((file) => !file.directory) ?? [];
    if (!review || files.length === 0) return;
    const sides = files.map((file) => sidesOf(review, file));
    await vscode.commands.executeCommand("vscode.changes", `Review: ${review.title}`, sides);
  }

  /**
   * Only a source control can put marks into the gutter.
   * @param {Review} review
   */
  #addGutterMarks(review) {
    const root = vscode.Uri.file(review.folder.path);
    const sourceControl = vscode.scm.createSourceControl("ckpt", "ckpt review", root);
    sourceControl.inputBox.visible = false;
    sourceControl.quickDiffProvider = {
      provideOriginalResource(uri) {
        const file = uri.scheme === "file" ? review.fileAt(uri) : undefined;
        return typeof file?.text === "string" ? review.originalUri(file) : undefined;
      },
    };
    return sourceControl;
  }

  /**
   * Once a file has nothing left to review, its original is the file itself.
   * @param {vscode.Uri} uri
   */
  async #originalText(uri) {
    const file = this.#review?.fileAt(uri);
    if (file) return file.text ?? NOT_TEXT;
    const opening = vscode.workspace.openTextDocument(uri.with({ scheme: "file" }));
    return opening.then(
      (document) => document.getText(),
      () => "",
    );
  }

  /** @param {vscode.TextDocument} document */
  #lenses({ uri, isDirty }) {
    // A hunk's lines are those of the file on disk.
    const hunks = isDirty ? [] : (this.#review?.fileAt(uri)?.hunks ?? []);
    return hunks.flatMap((hunk) => {
      const range = new vscode.Range(hunk.lines_before, 0, hunk.lines_before, 0);
      const what = hunk.is_mode ? " the File Mode" : "";
      return [
        new vscode.CodeLens(range, {
          title: `Keep${what}`,
          command: "ckpt.keepHunk",
          arguments: [uri, hunk],
        }),
        new vscode.CodeLens(range, {
          title: `Undo${what}`,
          command: "ckpt.undoHunk",
          arguments: [uri, hunk],
        }),
      ];
    });
  }
}

exports.ReviewEditors = ReviewEditors;
exports.diffOf = diffOf;
