// Names the prompt behind the line that the cursor is on.

const vscode = require("vscode");
const { notify, registerCommands, withProgress } = require("../ui/messages.js");
const { ago, oneLine, shortId } = require("../ui/text.js");

/** @import { BlameLine } from "../api" */
/** @import { Workspace } from "../workspace.js" */

/** @param {BlameLine} origin */
function describe({ checkpoint, created_at, agent, turn, prompt, doubt }) {
  if (!checkpoint || !created_at) return "This line is older than ckpt's history.";
  const when = ago(created_at);
  if (!prompt) return `This line was written ${when}, outside any agent's prompt.`;
  const author = `${doubt ? "Perhaps " : ""}${agent ?? "an agent"}`;
  const reason = doubt ? ` That is not certain: ${doubt}.` : "";
  return `${author} wrote this line ${when}, in turn ${turn ?? "?"}: “${oneLine(prompt)}”${reason}`;
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerBlame(workspace, disposables) {
  registerCommands(disposables, {
    async blame() {
      const editor = vscode.window.activeTextEditor;
      const folder = workspace.folderOf(editor?.document.uri);
      if (!editor || !folder)
        return notify("Put the cursor on a line of a file in this workspace.");
      if (editor.document.isDirty)
        return notify("Save the file first, so that its lines are known.");
      const line = editor.selection.active.line + 1;
      const request = {
        file: { path: editor.document.uri.fsPath },
        first_line: line,
        last_line: line,
      };
      const [origin] = (await withProgress("Reading history", folder.post("blame", request))).lines;
      if (!origin?.checkpoint) return notify(origin ? describe(origin) : "This line is empty.");

      const { checkpoint, session, turn, prompt } = origin;
      const changes =
        session && turn && prompt
          ? { selection: { session, turn }, title: oneLine(prompt) }
          : { selection: { ref: checkpoint }, title: shortId(checkpoint) };
      notify(describe(origin), {
        "Review Changes": () => vscode.commands.executeCommand("ckpt.review", { folder, changes }),
      });
    },
  });
}

exports.registerBlame = registerBlame;
