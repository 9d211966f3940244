// Entries in the editor's own Timeline view.

const vscode = require("vscode");
const { showChange } = require("../ui/documents.js");
const { stepTooltip } = require("../ui/text.js");
const { stepIcon } = require("../ui/tree.js");
const { describeVersion } = require("./file_view.js");

/** @import { Workspace } from "../workspace.js" */

/** Earlier versions have this API only as a proposal, which throws when it is called. */
const FIRST_MINOR_VERSION = 146;

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerTimelineProvider(workspace, disposables) {
  const [major = 0, minor = 0] = vscode.version.split(".").map(Number);
  if (major === 1 && minor < FIRST_MINOR_VERSION) return;
  /** @type {vscode.EventEmitter<undefined>} */
  const changed = new vscode.EventEmitter();

  /** @type {vscode.TimelineProvider} */
  const provider = {
    onDidChangeTimeline: changed.event,
    async provideTimeline(uri, { cursor, limit }) {
      const folder = workspace.folderOf(uri);
      if (!folder?.isWatched) return undefined;
      const request = { file: { path: uri.fsPath }, follow: true, cursor, limit };
      // The Checkpoints view says what is wrong with the daemon.
      const log = await folder.post("log", request).catch(() => undefined);
      const items = (log?.versions ?? []).map((version) => {
        const { checkpoint, files } = version;
        const { title, author } = describeVersion(version);
        const item = new vscode.TimelineItem(title, Date.parse(checkpoint.created_at));
        item.id = checkpoint.id;
        item.description = author ?? undefined;
        item.tooltip = stepTooltip(checkpoint);
        item.iconPath = stepIcon(checkpoint);
        item.command = files[0] && showChange(folder, checkpoint, files[0]);
        return item;
      });
      return { items, cursor: log?.next ?? undefined };
    },
  };
  disposables.push(
    vscode.workspace.registerTimelineProvider("ckpt", "ckpt", "file", provider),
    workspace.changed.event(() => changed.fire(undefined)),
  );
}

exports.registerTimelineProvider = registerTimelineProvider;
