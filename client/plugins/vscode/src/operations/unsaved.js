// Keeps unsaved text from being lost to an operation that changes files.

const vscode = require("vscode");
const { CkptError } = require("../daemon/socket.js");
const { paragraphs, section } = require("./plan_text.js");

/** @import { WirePath } from "../api" */
/** @import { Folder } from "../workspace.js" */

/**
 * The documents with unsaved changes that are among these paths, or inside one.
 * @param {Folder} folder
 * @param {WirePath[]} files
 */
function unsavedAmong(folder, files) {
  const paths = files.map((file) => folder.uriOf(file.path).fsPath);
  const { textDocuments, notebookDocuments } = vscode.workspace;
  return [...textDocuments, ...notebookDocuments].filter(
    ({ isDirty, uri }) =>
      isDirty &&
      uri.scheme === "file" &&
      paths.some((path) => `${uri.fsPath}/`.startsWith(`${path}/`)),
  );
}

/**
 * Asks to save them. Once it is on disk, their text goes into the safety checkpoint like any other.
 * Returns whether the user has agreed.
 * @param {(vscode.TextDocument | vscode.NotebookDocument)[]} documents
 */
async function saveFirst(documents) {
  const names = documents.map(({ uri }) => vscode.workspace.asRelativePath(uri));
  const detail = paragraphs(
    section("These are about to be changed:", names),
    "Once they are saved, ckpt keeps a copy, and Undo brings it back.",
  );
  const question = "Save your unsaved changes first?";
  if (
    !(await vscode.window.showWarningMessage(
      question,
      { modal: true, detail },
      "Save and Continue",
    ))
  ) {
    return false;
  }
  for (const [n, document] of documents.entries()) {
    if (!(await document.save()) && document.isDirty) {
      const message = `the file ${names[n]} could not be saved, so nothing was changed`;
      throw new CkptError({ code: "io", message, hint: "Save or close it, then try again." });
    }
  }
  return true;
}

exports.saveFirst = saveFirst;
exports.unsavedAmong = unsavedAmong;
