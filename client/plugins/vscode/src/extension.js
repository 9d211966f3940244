// The entry point. `docs/architecture.md` says which folder does what.

const { Daemon } = require("./daemon/daemon.js");
const { registerBlame } = require("./history/blame.js");
const { registerFileView } = require("./history/file_view.js");
const { registerSearchView } = require("./history/search_view.js");
const { registerTimelineProvider } = require("./history/timeline_api.js");
const { registerTimelineView } = require("./history/timeline_view.js");
const { registerOperations } = require("./operations/commands.js");
const { registerReview } = require("./review/view.js");
const { EditorSession } = require("./session/session.js");
const { registerTerminals } = require("./session/terminals.js");
const { registerDocuments } = require("./ui/documents.js");
const { registerCommands, withProgress } = require("./ui/messages.js");
const { registerStatusBar } = require("./ui/status_bar.js");
const { Folder, Workspace } = require("./workspace.js");

/** The views show ages such as "5m ago". This also notices a daemon that has frozen. */
const REFRESH_INTERVAL_MS = 30_000;

/** @type {EditorSession | undefined} */
let session;

/** @param {import("vscode").ExtensionContext} context */
function activate({ subscriptions }) {
  const daemon = new Daemon();
  const workspace = new Workspace(daemon, subscriptions);
  session = new EditorSession(workspace, subscriptions);
  registerDocuments(daemon, subscriptions);
  for (const register of [
    registerStatusBar,
    registerTimelineView,
    registerFileView,
    registerSearchView,
    registerTimelineProvider,
    registerBlame,
    registerReview,
    registerOperations,
    registerTerminals,
  ]) {
    register(workspace, subscriptions);
  }
  registerCommands(subscriptions, {
    /** @param {unknown} given */
    async watch(given) {
      const folder =
        given instanceof Folder ? given : await workspace.pickFolder((it) => !it.isWatched);
      if (folder) await withProgress("Saving the first checkpoint", folder.post("watch", {}));
    },
    startDaemon: () => withProgress("Starting ckpt", daemon.launch("start")),
    restartDaemon: () => withProgress("Restarting ckpt", daemon.launch("restart")),
    refresh: () => workspace.refreshSoon(),
  });
  const timer = setInterval(() => workspace.refreshSoon(), REFRESH_INTERVAL_MS);
  subscriptions.push(daemon, { dispose: () => clearInterval(timer) });
  daemon.follow();
}

function deactivate() {
  return session?.end();
}

exports.activate = activate;
exports.deactivate = deactivate;
