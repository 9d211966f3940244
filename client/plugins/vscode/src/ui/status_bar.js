// The item in the status bar: whether the folder is protected, and when its tests last passed.

const vscode = require("vscode");
const { ago } = require("./text.js");

/** @import { Workspace } from "../workspace.js" */

/** @type {Record<string, string>} */
const TROUBLES = {
  missing: "ckptctl was not found.",
  stopped: "The daemon is not running.",
  old: "The daemon is older than this extension.",
  slow: "The daemon is not answering.",
};

/**
 * @param {Workspace} workspace
 * @returns {{text: string, tooltip: string, isWarning?: boolean}}
 */
function describe(workspace) {
  const trouble = TROUBLES[workspace.state];
  const repo = workspace.current?.repo;
  if (workspace.state === "connecting") {
    return { text: "$(loading~spin) ckpt", tooltip: "Connecting to the daemon" };
  }
  if (trouble) {
    const isDown = workspace.state === "missing" || workspace.state === "stopped";
    const text = isDown ? "$(warning) Not protected" : "$(warning) ckpt";
    return { text, tooltip: `ckpt: ${trouble}`, isWarning: true };
  }
  if (repo?.state !== "watched") {
    return { text: "$(circle-slash) Not protected", tooltip: "ckpt is not watching this folder." };
  }
  const passed = repo.last_pass;
  const tests = passed ? ` · tests passed ${ago(passed.created_at)}` : "";
  const lines = [
    repo.latest && `ckpt saved the last checkpoint ${ago(repo.latest.created_at)}.`,
    passed?.test?.partial && "The last pass may have been of only a part of the suite.",
    repo.last_test?.passed === false && "The last test run failed.",
    ...repo.problems.map(({ message, hint }) => `Problem: ${message}. ${hint}`),
  ];
  return {
    text: `$(${repo.problems.length > 0 ? "warning" : "shield"}) Protected${tests}`,
    tooltip: lines.filter(Boolean).join("\n"),
  };
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerStatusBar(workspace, disposables) {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "ckpt";
  item.command = "ckpt.timeline.focus";
  function update() {
    const { text, tooltip, isWarning } = describe(workspace);
    item.text = text;
    item.tooltip = tooltip;
    item.backgroundColor = isWarning
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    if (workspace.state === "no-folder") item.hide();
    else item.show();
  }
  disposables.push(
    item,
    workspace.changed.event(update),
    vscode.window.onDidChangeActiveTextEditor(update),
  );
  update();
}

exports.registerStatusBar = registerStatusBar;
