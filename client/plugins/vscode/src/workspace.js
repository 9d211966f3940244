// The folders of the window, each with what the daemon says of it.

const fs = require("node:fs/promises");
const path = require("node:path");
const vscode = require("vscode");
const { CkptError } = require("./daemon/socket.js");
const { withoutIcons } = require("./ui/text.js");

/** @import { RepoStatus, StreamEvent } from "./api" */
/** @import { Daemon } from "./daemon/daemon.js" */

/** Events come in bursts, and each burst needs only one refresh. */
const REFRESH_DELAY_MS = 100;

class Folder {
  /** @type {RepoStatus | null} */
  repo = null;

  /**
   * @param {Daemon} daemon
   * @param {vscode.WorkspaceFolder} folder
   */
  constructor(daemon, { name, uri }) {
    this.daemon = daemon;
    this.name = name;
    this.path = uri.fsPath;
    this.realPath = uri.fsPath;
  }

  get isWatched() {
    return this.repo?.state === "watched";
  }

  async refresh() {
    this.realPath = await fs.realpath(this.path).catch(() => this.path);
    this.repo = (await this.daemon.get("status", { path: this.path })).repo;
  }

  /**
   * Sends a request about this folder's repo.
   * @template {keyof import("./api").PostReplies} Route
   * @param {Route} route
   * @param {object} body
   * @param {number} [timeoutMs]
   */
  post(route, body, timeoutMs) {
    return this.daemon.post(route, { path: this.path, ...body }, timeoutMs);
  }

  /**
   * The daemon resolves links, but the editor knows a file by the path that the folder was opened with.
   * @param {string} pathInRepo
   */
  uriOf(pathInRepo) {
    const real = path.join(this.repo?.path ?? this.realPath, pathInRepo);
    const inFolder = path.relative(this.realPath, real);
    return vscode.Uri.file(inFolder.startsWith("../") ? real : path.join(this.path, inFolder));
  }
}

class Workspace {
  /** @type {Folder[]} */
  folders = [];
  /** @type {vscode.EventEmitter<void>} Fires once the folders' statuses are up to date. */
  changed = new vscode.EventEmitter();
  #hasRefreshed = false;
  #isRefreshing = false;
  #isStale = false;

  /**
   * @param {Daemon} daemon
   * @param {vscode.Disposable[]} disposables
   */
  constructor(daemon, disposables) {
    this.daemon = daemon;
    this.#listFolders();
    disposables.push(
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.#listFolders()),
      daemon.stateChanged.event(() => {
        this.#announce();
        this.refreshSoon();
      }),
      daemon.events.event((event) => this.#concerns(event) && this.refreshSoon()),
    );
  }

  /** One word for the manifest's `when` clauses, and the status bar. */
  get state() {
    if (this.folders.length === 0) return "no-folder";
    if (this.daemon.state !== "ready") return this.daemon.state;
    if (!this.#hasRefreshed) return "connecting";
    return this.folders.some((folder) => folder.isWatched) ? "watched" : "unwatched";
  }

  /** @param {vscode.Uri | undefined} uri */
  folderOf(uri) {
    const known = uri?.scheme === "file" ? vscode.workspace.getWorkspaceFolder(uri) : undefined;
    return this.folders.find((folder) => folder.path === known?.uri.fsPath);
  }

  /** The folder of the open file, or else the first. */
  get current() {
    return this.folderOf(vscode.window.activeTextEditor?.document.uri) ?? this.folders[0];
  }

  /**
   * Asks only if there are several. Returns undefined if the user cancels.
   * @param {(folder: Folder) => boolean} [isSuitable]
   * @returns {Promise<Folder | undefined>}
   */
  async pickFolder(isSuitable = (folder) => folder.isWatched) {
    const suitable = this.folders.filter(isSuitable);
    if (suitable.length === 0) {
      const hint = "Open ckpt in the activity bar.";
      throw new CkptError({
        code: "not-watched",
        message: "there is no folder to do that in",
        hint,
      });
    }
    if (suitable.length === 1) return suitable[0];
    const items = suitable.map((folder) => ({ label: withoutIcons(folder.name), folder }));
    return (await vscode.window.showQuickPick(items, { placeHolder: "Choose a folder" }))?.folder;
  }

  /** At most one refresh is under way, however slow the daemon is. */
  refreshSoon() {
    this.#isStale = true;
    if (this.#isRefreshing) return;
    this.#isRefreshing = true;
    setTimeout(async () => {
      this.#isStale = false;
      if (this.daemon.state === "ready") {
        // If the daemon has gone, its state changes, and that leads to another refresh.
        await Promise.allSettled(this.folders.map((folder) => folder.refresh()));
        this.#hasRefreshed = true;
      }
      this.#announce();
      this.#isRefreshing = false;
      if (this.#isStale) this.refreshSoon();
    }, REFRESH_DELAY_MS);
  }

  #announce() {
    vscode.commands.executeCommand("setContext", "ckpt.state", this.state);
    this.changed.fire();
  }

  /** @param {StreamEvent} event */
  #concerns({ type, repo }) {
    const isOurs = this.folders.some((folder) => folder.repo?.id === repo?.id);
    return type === "repo" || !repo || (isOurs && type !== "session" && type !== "note");
  }

  #listFolders() {
    const local = vscode.workspace.workspaceFolders?.filter(({ uri }) => uri.scheme === "file");
    this.folders = (local ?? []).map(
      (it) =>
        this.folders.find(({ path }) => path === it.uri.fsPath) ?? new Folder(this.daemon, it),
    );
    this.refreshSoon();
  }
}

exports.Folder = Folder;
exports.Workspace = Workspace;
