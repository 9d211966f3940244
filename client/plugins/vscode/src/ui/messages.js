// Notifications, and commands whose failures become notifications.

const vscode = require("vscode");
const { CkptError } = require("../daemon/socket.js");
const { capitalize, withoutLinks } = require("./text.js");

/** @param {unknown} error */
function describeError(error) {
  const text = error instanceof CkptError ? `${error.message}. ${error.hint}` : String(error);
  return capitalize(text);
}

/** @param {unknown} error */
function showError(error) {
  vscode.window.showErrorMessage(withoutLinks(describeError(error)));
}

/**
 * Shows a message, and does not wait for it. Each key of `actions` is a button.
 * @param {string} message
 * @param {Record<string, () => unknown>} [actions]
 */
function notify(message, actions = {}) {
  const shown = vscode.window.showInformationMessage(
    withoutLinks(message),
    ...Object.keys(actions),
  );
  Promise.resolve(shown)
    .then((chosen) => chosen && actions[chosen]?.())
    .catch(showError);
}

/**
 * @template T
 * @param {string} title
 * @param {Promise<T>} work
 * @returns {Promise<T>}
 */
async function withProgress(title, work) {
  return vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title },
    () => work,
  );
}

/**
 * @param {vscode.Disposable[]} disposables
 * @param {Record<string, (...args: never[]) => unknown>} commands By their names without `ckpt.`
 */
function registerCommands(disposables, commands) {
  for (const [name, run] of Object.entries(commands)) {
    /** @param {never[]} args */
    const guarded = (...args) =>
      Promise.resolve()
        .then(() => run(...args))
        .catch(showError);
    disposables.push(vscode.commands.registerCommand(`ckpt.${name}`, guarded));
  }
}

exports.describeError = describeError;
exports.notify = notify;
exports.registerCommands = registerCommands;
exports.showError = showError;
exports.withProgress = withProgress;
