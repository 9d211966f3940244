// Read-only documents with a file's text at a checkpoint.

const path = require("node:path");
const vscode = require("vscode");
const { hasCode } = require("../daemon/socket.js");
const { shortId } = require("./text.js");
const { onClick } = require("./tree.js");

/** @import { Checkpoint, FileChange, WirePath } from "../api" */
/** @import { Daemon } from "../daemon/daemon.js" */
/** @import { Folder } from "../workspace.js" */

const SCHEME = "ckpt";

/**
 * @param {Folder} folder
 * @param {string | null} ref Without one, the document is empty.
 * @param {WirePath} file
 */
function versionUri(folder, ref, { path, path_b64 }) {
  const query = JSON.stringify({ path: folder.path, ref, file: { path, path_b64 } });
  return vscode.Uri.from({ scheme: SCHEME, path: folder.uriOf(path).path, query });
}

/**
 * The command that shows what a step did to a file.
 * @param {Folder} folder
 * @param {Checkpoint} step
 * @param {FileChange} change
 */
function showChange(folder, step, change) {
  const before = versionUri(folder, step.parent, change.from ?? change);
  const title = `${path.basename(change.path)} (${shortId(step.id)})`;
  return onClick("vscode.diff", before, versionUri(folder, step.id, change), title);
}

/**
 * @param {Daemon} daemon
 * @param {vscode.Disposable[]} disposables
 */
function registerDocuments(daemon, disposables) {
  /** @param {vscode.Uri} uri */
  async function provideTextDocumentContent(uri) {
    const request = JSON.parse(uri.query);
    try {
      const bytes = request.ref ? await daemon.readFile(request) : Buffer.alloc(0);
      return bytes.includes(0)
        ? `A binary file of ${bytes.length} bytes.`
        : new TextDecoder().decode(bytes);
    } catch (error) {
      // It is the missing side of a file that was added or deleted.
      if (hasCode(error, "no-such-path")) return "";
      throw error;
    }
  }
  disposables.push(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, { provideTextDocumentContent }),
  );
}

exports.registerDocuments = registerDocuments;
exports.showChange = showChange;
exports.versionUri = versionUri;
