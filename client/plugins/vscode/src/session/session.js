// Reports the editor as a session of each watched folder. Only a rename or a delete waits for the daemon.

const { randomBytes } = require("node:crypto");
const vscode = require("vscode");

/** @import { Folder, Workspace } from "../workspace.js" */

const TIMEOUT_MS = 2000;
/** A long list of unsaved files need not be reported after each one. */
const BUFFERS_DELAY_MS = 300;

class EditorSession {
  #id = `${randomBytes(6).toString("hex")}-vscode`;
  /** @type {Map<Folder, string>} The folders that have a session, each with its last unsaved files. */
  #open = new Map();
  /** @type {NodeJS.Timeout | undefined} */
  #buffersTimer;

  /**
   * @param {Workspace} workspace
   * @param {vscode.Disposable[]} disposables
   */
  constructor(workspace, disposables) {
    this.workspace = workspace;
    const files = vscode.workspace;
    disposables.push(
      workspace.changed.event(() => this.#startSessions()),
      files.onDidSaveTextDocument(({ uri }) => this.#reportSave(uri)),
      files.onDidSaveNotebookDocument(({ uri }) => this.#reportSave(uri)),
      files.onDidChangeTextDocument(() => this.#reportBuffersSoon()),
      files.onDidCloseTextDocument(() => this.#reportBuffersSoon()),
      files.onWillDeleteFiles((event) => event.waitUntil(this.#saveBefore("delete", event.files))),
      files.onWillRenameFiles((event) => {
        const renamed = event.files.map(({ oldUri }) => oldUri);
        event.waitUntil(this.#saveBefore("rename", renamed));
      }),
    );
  }

  async end() {
    clearTimeout(this.#buffersTimer);
    await Promise.all(
      [...this.#open.keys()].map((folder) => this.#send(folder, { type: "session-end" })),
    );
  }

  #startSessions() {
    for (const folder of this.workspace.folders) {
      if (!folder.isWatched) {
        this.#open.delete(folder);
      } else if (!this.#open.has(folder)) {
        this.#open.set(folder, "[]");
        this.#send(folder, { type: "session-start" });
        this.#reportBuffersSoon();
      }
    }
  }

  /**
   * Without this, a save during an agent's command would count as the agent's.
   * @param {vscode.Uri} uri
   */
  #reportSave(uri) {
    this.#send(this.workspace.folderOf(uri), { type: "saved", file: uri.fsPath });
    this.#reportBuffersSoon();
  }

  #reportBuffersSoon() {
    this.#buffersTimer ??= setTimeout(() => {
      this.#buffersTimer = undefined;
      const dirty = vscode.workspace.textDocuments.filter((document) => document.isDirty);
      for (const [folder, reported] of this.#open) {
        const own = dirty.filter(
          ({ uri, isUntitled }) => isUntitled || this.workspace.folderOf(uri) === folder,
        );
        const unsaved = own.map((document) => document.fileName);
        if (JSON.stringify(unsaved) !== reported) {
          this.#open.set(folder, JSON.stringify(unsaved));
          this.#send(folder, { type: "buffers", unsaved });
        }
      }
    }, BUFFERS_DELAY_MS);
  }

  /**
   * @param {string} verb
   * @param {readonly vscode.Uri[]} uris
   */
  async #saveBefore(verb, uris) {
    const deadline_ms = Date.now() + TIMEOUT_MS;
    const requests = this.workspace.folders.map((folder) => {
      const own = uris.filter((uri) => this.workspace.folderOf(uri) === folder);
      const names = own.map((uri) => vscode.workspace.asRelativePath(uri, false));
      const event = {
        type: "trigger",
        kind: "pre-refactor",
        message: `${verb} ${names.join(", ")}`,
      };
      return own.length > 0 && this.#send(folder, event, { deadline_ms });
    });
    await Promise.all(requests);
  }

  /**
   * It never fails: the status bar shows what is wrong with the daemon.
   * @param {Folder | undefined} folder
   * @param {object} event
   * @param {object} [more]
   */
  async #send(folder, event, more) {
    // An event would start to watch a folder, which is for the user to decide.
    if (!folder?.isWatched) return;
    const request = { agent: "vscode", session: this.#id, pid: process.pid, event, ...more };
    await folder.post("hooks", request, TIMEOUT_MS).catch(() => undefined);
  }
}

exports.EditorSession = EditorSession;
