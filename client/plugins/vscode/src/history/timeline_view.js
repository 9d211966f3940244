// The Checkpoints view: each folder's history, by session and prompt.

const vscode = require("vscode");
const { showChange } = require("../ui/documents.js");
const { registerCommands } = require("../ui/messages.js");
const {
  ago,
  capitalize,
  count,
  oneLine,
  shortId,
  stepCause,
  stepTitle,
  stepTooltip,
} = require("../ui/text.js");
const {
  TreeView,
  changesOf,
  fileRow,
  hasChanges,
  icon,
  onClick,
  statusRemark,
  stepIcon,
} = require("../ui/tree.js");

/** @import { Checkpoint, TimelineGroup, TimelineSection } from "../api" */
/** @import { Row } from "../ui/tree.js" */
/** @import { Folder, Workspace } from "../workspace.js" */

const { Collapsed, Expanded, None } = vscode.TreeItemCollapsibleState;
const PAGE = 200;

/**
 * @param {Folder} folder
 * @param {Checkpoint} step
 * @returns {Row}
 */
function stepRow(folder, step) {
  const traits = ["step", hasChanges(step) && "changes", step.pinned ? "pinned" : "unpinned"];
  return {
    id: `${folder.path} ${step.id}`,
    label: stepTitle(step),
    description: [ago(step.created_at), stepCause(step)].filter(Boolean).join(" · "),
    tooltip: stepTooltip(step),
    iconPath: stepIcon(step),
    contextValue: traits.filter(Boolean).join(" "),
    collapsibleState: hasChanges(step) ? Collapsed : None,
    folder,
    step,
    changes: changesOf(step),
    children: async () => {
      const { files } = await folder.post("diff", { from: step.parent, to: step.id });
      return files.map((file) => ({
        ...fileRow(file, statusRemark(file)),
        command: file.directory ? undefined : showChange(folder, step, file),
      }));
    },
  };
}

/**
 * @param {Folder} folder
 * @param {string | null} session
 * @param {TimelineGroup} group
 * @param {boolean} isNewest
 * @returns {Row[]}
 */
function groupRows(folder, session, { turn, prompt, taken_back, steps }, isNewest) {
  const children = () => steps.map((step) => stepRow(folder, step));
  const [newest] = steps;
  if (session === null || prompt === null || !newest) return children();
  const title = oneLine(prompt);
  const tested = steps.find((step) => step.test);
  const result = tested?.test && (tested.test.passed ? "tests passed" : "tests failed");
  const remarks = [taken_back && "taken back", result, ago(newest.created_at)];
  return [
    {
      // The oldest step stays the same as the turn grows, so the row stays open or closed.
      id: `${folder.path} turn ${steps.at(-1)?.id}`,
      label: title,
      description: remarks.filter(Boolean).join(" · "),
      tooltip: `${turn ? `Turn ${turn}` : "A turn"}: ${prompt}`,
      iconPath: taken_back ? icon("discard", "disabledForeground") : icon("comment"),
      contextValue: turn ? "turn" : undefined,
      collapsibleState: isNewest ? Expanded : Collapsed,
      folder,
      changes: turn ? { selection: { session, turn }, title } : undefined,
      children,
    },
  ];
}

/**
 * @param {Folder} folder
 * @param {TimelineSection} section
 * @param {boolean} isNewest
 * @returns {Row[]}
 */
function sectionRows(folder, { session, agent, groups }, isNewest) {
  const children = () =>
    groups.flatMap((group, n) => groupRows(folder, session, group, isNewest && n === 0));
  if (session === null) return children();
  const title = `${agent ?? "Session"} ${shortId(session)}`;
  const prompts = count(groups.filter((group) => group.prompt !== null).length, "prompt");
  return [
    {
      id: `${folder.path} session ${groups.at(-1)?.steps.at(-1)?.id}`,
      label: agent ?? "Session",
      description: `${prompts} · ${shortId(session)}`,
      tooltip: `Session ${session}`,
      iconPath: icon("sparkle"),
      contextValue: "session",
      collapsibleState: isNewest ? Expanded : Collapsed,
      folder,
      changes: { selection: { session }, title },
      children,
    },
  ];
}

/**
 * @param {Folder} folder
 * @param {number} limit
 * @returns {Promise<Row[]>}
 */
async function folderRows(folder, limit) {
  if (!folder.isWatched) {
    return [
      { label: "Watch This Folder", iconPath: icon("eye"), command: onClick("ckpt.watch", folder) },
    ];
  }
  const query = { path: folder.path, limit: String(limit) };
  const { sections, has_more } = await folder.daemon.get("timeline", query);
  const newest = sections.find((section) => section.session !== null);
  /** @type {Row[]} */
  const problems = (folder.repo?.problems ?? []).map(({ message, hint }) => ({
    label: capitalize(message),
    tooltip: `${message}. ${hint}`,
    iconPath: icon("warning", "list.warningForeground"),
  }));
  const rows = sections.flatMap((section) => sectionRows(folder, section, section === newest));
  const command = onClick("ckpt.loadMore", folder);
  const more = has_more
    ? [{ label: "Load older checkpoints", iconPath: icon("ellipsis"), command }]
    : [];
  return [...problems, ...rows, ...more];
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerTimelineView(workspace, disposables) {
  /** @type {WeakMap<Folder, number>} */
  const limits = new WeakMap();
  /** @param {Folder} folder */
  const rowsOf = (folder) => folderRows(folder, limits.get(folder) ?? PAGE);

  /** @returns {Row[] | Promise<Row[]>} Without rows, the editor shows the welcome text of the state. */
  function topRows() {
    const [only, ...others] = workspace.folders;
    if (workspace.state !== "watched" || !only) return [];
    if (others.length === 0) return rowsOf(only);
    return workspace.folders.map((folder) => ({
      id: folder.path,
      label: folder.name,
      iconPath: icon("root-folder"),
      collapsibleState: Expanded,
      children: () => rowsOf(folder),
    }));
  }

  const tree = new TreeView("ckpt.timeline", topRows, disposables);
  disposables.push(
    workspace.changed.event(() => {
      if (workspace.state === "slow") tree.stopWaiting();
      tree.refresh();
    }),
  );
  registerCommands(disposables, {
    /** @param {Folder} folder */
    loadMore(folder) {
      limits.set(folder, (limits.get(folder) ?? PAGE) * 2);
      tree.refresh();
    },
  });
}

exports.registerTimelineView = registerTimelineView;
