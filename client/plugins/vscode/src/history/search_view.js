// Searches every version of every file, and lists the lines that it finds.

const vscode = require("vscode");
const { CkptError } = require("../daemon/socket.js");
const { versionUri } = require("../ui/documents.js");
const { registerCommands } = require("../ui/messages.js");
const { ago, count } = require("../ui/text.js");
const { TreeView, fileRow, icon, onClick } = require("../ui/tree.js");

/** @import { SearchEvent, SearchMatch } from "../api" */
/** @import { Row } from "../ui/tree.js" */
/** @import { Folder, Workspace } from "../workspace.js" */

const MAX_MATCHES = 1000;

/**
 * @param {Folder} folder
 * @param {string} text
 * @param {AbortSignal} signal
 */
async function search(folder, text, signal) {
  const ignore_case = text === text.toLowerCase();
  const request = { path: folder.path, text, ignore_case, limit: MAX_MATCHES };
  /** @type {SearchMatch[]} */
  const matches = [];
  let isTruncated = false;
  for await (const line of await folder.daemon.search(request, signal)) {
    /** @type {SearchEvent} */
    const event = JSON.parse(line);
    if (event.type === "failed") throw new CkptError(event.error);
    if (event.type === "match") matches.push(event);
    if (event.type === "done") isTruncated = event.truncated;
  }
  return { matches, isTruncated };
}

/**
 * @param {Folder} folder
 * @param {SearchMatch} match
 * @param {string} wanted
 * @returns {Row}
 */
function matchRow(folder, match, wanted) {
  const label = match.text.trim();
  const at = label.toLowerCase().indexOf(wanted.toLowerCase());
  const selection = new vscode.Range(match.line - 1, 0, match.line - 1, 0);
  return {
    label: { label, highlights: at < 0 ? [] : [[at, at + wanted.length]] },
    description: match.present ? "" : `gone, last seen ${ago(match.last_at)}`,
    tooltip: `${match.path}:${match.line}`,
    iconPath: match.present ? icon("check") : icon("history"),
    command: onClick("vscode.open", versionUri(folder, match.last, match), { selection }),
    contextValue: match.present ? undefined : "version",
    folder,
    version: { ref: match.last, file: match },
  };
}

/**
 * One row for each file, in the order of the matches, which has the lines that are gone first.
 * @param {Folder} folder
 * @param {SearchMatch[]} matches
 * @param {string} wanted
 * @returns {Row[]}
 */
function fileRows(folder, matches, wanted) {
  return [...new Set(matches.map((match) => match.path))].map((path) => ({
    ...fileRow({ path }, ""),
    collapsibleState: vscode.TreeItemCollapsibleState.Expanded,
    children: () =>
      matches.filter((it) => it.path === path).map((it) => matchRow(folder, it, wanted)),
  }));
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerSearchView(workspace, disposables) {
  /** @type {Row[]} */
  let rows = [];
  let running = new AbortController();
  const tree = new TreeView("ckpt.search", () => rows, disposables);

  /**
   * @param {Row[]} newRows
   * @param {string} message
   */
  function show(newRows, message) {
    rows = newRows;
    tree.view.message = message;
    tree.refresh();
  }

  registerCommands(disposables, {
    async search() {
      const folder = await workspace.pickFolder();
      if (!folder) return;
      const editor = vscode.window.activeTextEditor;
      const value = editor?.selection.isSingleLine ? editor.document.getText(editor.selection) : "";
      const prompt = "Text to find in every saved version of every file";
      const text = await vscode.window.showInputBox({ title: "Search History", prompt, value });
      if (!text) return;
      running.abort();
      running = new AbortController();
      const { signal } = running;
      tree.view.description = text;
      show([], "Searching…");
      await vscode.commands.executeCommand("setContext", "ckpt.hasSearch", true);
      await vscode.commands.executeCommand("ckpt.search.focus");
      try {
        const { matches, isTruncated } = await search(folder, text, signal);
        const gone = matches.filter((match) => !match.present).length;
        const summary = `${isTruncated ? "The first " : ""}${count(matches.length, "line")}, ${gone} gone`;
        show(
          fileRows(folder, matches, text),
          matches.length > 0 ? summary : "No version has that text.",
        );
      } catch (error) {
        if (signal.aborted) return;
        show([], "The search failed.");
        throw error;
      }
    },
    closeSearch() {
      running.abort();
      return vscode.commands.executeCommand("setContext", "ckpt.hasSearch", false);
    },
  });
}

exports.registerSearchView = registerSearchView;
