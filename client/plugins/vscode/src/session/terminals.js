// Reports the commands of the editor's terminals. The daemon picks out the tests, and ignores a shell
// that reports its own commands.

const vscode = require("vscode");

/** @import { Workspace } from "../workspace.js" */

const TIMEOUT_MS = 10_000;

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerTerminals(workspace, disposables) {
  /** @type {WeakMap<vscode.TerminalShellExecution, Promise<object | undefined>>} */
  const started = new WeakMap();

  /**
   * Returns what names the command, if the daemon has taken note of it.
   * @param {vscode.TerminalShellExecutionStartEvent} event
   */
  async function reportStart({ terminal, execution: { commandLine, cwd } }) {
    // With less confidence, the text was read off the screen and may be a part of the line.
    const isCertain =
      commandLine.confidence === vscode.TerminalShellExecutionCommandLineConfidence.High;
    if (!cwd || !isCertain || workspace.state !== "watched") return undefined;
    const now = Date.now();
    // A shell counts its commands from 1, so the time cannot be mistaken for one of its numbers.
    const name = { shell_pid: await terminal.processId, number: now };
    const request = {
      ...name,
      path: cwd.path,
      command: commandLine.value,
      from_editor: true,
      entered_ms: now,
    };
    const { checkpoint } = await workspace.daemon.post("commands/start", request, TIMEOUT_MS);
    return checkpoint ? name : undefined;
  }

  /** @param {vscode.TerminalShellExecutionEndEvent} event */
  async function reportEnd({ execution, exitCode }) {
    const name = await started.get(execution);
    if (name)
      await workspace.daemon.post("commands/end", { ...name, exit_code: exitCode }, TIMEOUT_MS);
  }

  // The status bar shows what is wrong with the daemon.
  const ignore = () => undefined;
  disposables.push(
    vscode.window.onDidStartTerminalShellExecution((event) => {
      started.set(event.execution, reportStart(event).catch(ignore));
    }),
    vscode.window.onDidEndTerminalShellExecution((event) => reportEnd(event).catch(ignore)),
  );
}

exports.registerTerminals = registerTerminals;
