// The File History view: the versions of the open file, or of a folder with its deleted files.

const path = require("node:path");
const vscode = require("vscode");
const { hasCode } = require("../daemon/socket.js");
const { showChange, versionUri } = require("../ui/documents.js");
const { registerCommands } = require("../ui/messages.js");
const { ago, capitalize, oneLine, stepTooltip } = require("../ui/text.js");
const { TreeView, fileRow, icon, onClick, statusRemark, stepIcon } = require("../ui/tree.js");

/** @import { FileChange, Version } from "../api" */
/** @import { Row } from "../ui/tree.js" */
/** @import { Folder, Workspace } from "../workspace.js" */

const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
const PAGE = 50;
const MAX_VERSIONS = 1000;
const MAX_DELETED = 500;

/**
 * What led to a version, and who made it.
 * @param {Version} version
 */
function describeVersion({ checkpoint, agent, prompt, doubt }) {
  const own = checkpoint.session === null ? checkpoint.description : null;
  const fallback = checkpoint.parent ? "Edited" : "First checkpoint";
  const author = agent && (doubt ? `perhaps ${agent}` : agent);
  return { title: oneLine(prompt ?? capitalize(own ?? fallback)), author };
}

/**
 * The parts of a row that open and restore one version of a file.
 * @param {Folder} folder
 * @param {Version} version
 * @param {FileChange} file
 * @returns {Row}
 */
function versionActions(folder, { checkpoint }, file) {
  const ref = file.status === "deleted" ? checkpoint.parent : checkpoint.id;
  if (file.directory || !ref) return {};
  const command = showChange(folder, checkpoint, file);
  return { command, contextValue: "version", folder, version: { ref, file } };
}

/**
 * @param {Folder} folder
 * @param {Version} version
 * @param {boolean} isDirectory
 * @returns {Row}
 */
function versionRow(folder, version, isDirectory) {
  const { checkpoint, files } = version;
  const { title, author } = describeVersion(version);
  const only = isDirectory ? undefined : files[0];
  const remarks = [ago(checkpoint.created_at), author, only && statusRemark(only)];
  const row = {
    id: checkpoint.id,
    label: title,
    description: remarks.filter(Boolean).join(" · "),
    tooltip: stepTooltip(checkpoint),
    iconPath: version.agent ? icon("comment") : stepIcon(checkpoint),
  };
  if (only) return { ...row, ...versionActions(folder, version, only) };
  const children = () =>
    files.map((file) => ({
      ...fileRow(file, statusRemark(file)),
      ...versionActions(folder, version, file),
    }));
  return { ...row, collapsibleState: Collapsed, children };
}

/**
 * @param {Folder} folder
 * @param {vscode.Uri} directory
 * @returns {Promise<Row[]>}
 */
async function deletedRows(folder, directory) {
  const request = { paths: [{ path: directory.fsPath }], limit: MAX_DELETED };
  const { files } = await folder.post("deleted", request);
  const children = () =>
    files.map((file) => ({
      ...fileRow(file, ago(file.deleted_at)),
      command: onClick("vscode.open", versionUri(folder, file.last, file)),
      contextValue: "version",
      folder,
      version: { ref: file.last, file },
    }));
  const row = {
    label: "Deleted files",
    iconPath: icon("trash"),
    collapsibleState: Expanded,
    children,
  };
  return files.length > 0 ? [row] : [];
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerFileView(workspace, disposables) {
  /** @type {{uri: vscode.Uri, isDirectory: boolean, limit: number} | undefined} */
  let shown;

  /** @returns {Promise<Row[]>} */
  async function topRows() {
    const folder = workspace.folderOf(shown?.uri);
    if (!shown || !folder?.isWatched || workspace.state !== "watched") return [];
    const { uri, isDirectory, limit } = shown;
    const request = { file: { path: uri.fsPath }, follow: !isDirectory, limit };
    try {
      const { versions, next } = await folder.post("log", request);
      const more = {
        label: "Load older versions",
        iconPath: icon("ellipsis"),
        command: onClick("ckpt.moreHistory"),
      };
      return [
        ...(isDirectory ? await deletedRows(folder, uri) : []),
        ...versions.map((version) => versionRow(folder, version, isDirectory)),
        ...(next && limit < MAX_VERSIONS ? [more] : []),
      ];
    } catch (error) {
      if (hasCode(error, "no-such-path")) return [{ label: "No checkpoint holds this." }];
      throw error;
    }
  }
  const tree = new TreeView("ckpt.history", topRows, disposables);
  tree.view.message = "Open a file, or choose Show History in ckpt on a folder in the explorer.";

  /**
   * @param {vscode.Uri} uri
   * @param {boolean} isDirectory
   */
  function show(uri, isDirectory) {
    shown = { uri, isDirectory, limit: PAGE };
    tree.view.description = path.basename(uri.fsPath) + (isDirectory ? "/" : "");
    tree.view.message = undefined;
    tree.refresh();
  }

  /** @param {vscode.TextEditor | undefined} editor */
  function follow(editor) {
    const uri = editor?.document.uri;
    if (uri && workspace.folderOf(uri) && uri.fsPath !== shown?.uri.fsPath) show(uri, false);
  }

  follow(vscode.window.activeTextEditor);
  disposables.push(
    vscode.window.onDidChangeActiveTextEditor(follow),
    workspace.changed.event(() => tree.refresh()),
  );
  registerCommands(disposables, {
    /** @param {vscode.Uri | undefined} chosen Without one, it is the history of a whole folder. */
    async history(chosen) {
      const folder = chosen ? undefined : await workspace.pickFolder();
      const uri = chosen ?? (folder && vscode.Uri.file(folder.path));
      if (!uri) return;
      show(uri, ((await vscode.workspace.fs.stat(uri)).type & vscode.FileType.Directory) !== 0);
      await vscode.commands.executeCommand("ckpt.history.focus");
    },
    moreHistory() {
      if (shown) shown.limit = Math.min(shown.limit * 4, MAX_VERSIONS);
      tree.refresh();
    },
  });
}

exports.describeVersion = describeVersion;
exports.registerFileView = registerFileView;
