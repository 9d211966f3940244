// The connection to the daemon: its requests, its stream, and getting both back when they are lost.

const { setTimeout: sleep } = require("node:timers/promises");
const vscode = require("vscode");
const { installed, runDaemonCommand } = require("./program.js");
const { CkptError, hasCode, lines, open, read } = require("./socket.js");

/** @import { GetReplies, PostReplies, StreamEvent } from "../api" */
/** @typedef {"connecting" | "ready" | "missing" | "stopped" | "old" | "slow"} DaemonState */

const RETRY_MS = 1000;
const MAX_RETRY_MS = 30_000;
/** The daemon counts as slow if a request that needs no lock takes longer. */
const SLOW_MS = 3000;

class Daemon {
  /** @type {DaemonState} */
  state = "connecting";
  /** @type {vscode.EventEmitter<void>} */
  stateChanged = new vscode.EventEmitter();
  /** @type {vscode.EventEmitter<StreamEvent>} */
  events = new vscode.EventEmitter();
  #socket = installed.socket ?? "";
  #disposed = new AbortController();

  /**
   * @template {keyof GetReplies} Route
   * @param {Route} route
   * @param {Record<string, string>} query
   * @returns {Promise<GetReplies[Route]>}
   */
  async get(route, query) {
    const timer = setTimeout(() => this.#setState("slow"), SLOW_MS);
    try {
      const response = await this.#open(`${route}?${new URLSearchParams(query)}`, {});
      return JSON.parse((await read(response)).toString());
    } finally {
      clearTimeout(timer);
      if (this.state === "slow") this.#setState("ready");
    }
  }

  /**
   * @template {keyof PostReplies} Route
   * @param {Route} route
   * @param {object} body
   * @param {number} [timeoutMs]
   * @returns {Promise<PostReplies[Route]>}
   */
  async post(route, body, timeoutMs) {
    const signal = timeoutMs ? AbortSignal.timeout(timeoutMs) : undefined;
    return JSON.parse((await read(await this.#open(route, { body, signal }))).toString());
  }

  /**
   * @param {object} body
   * @returns {Promise<Buffer>}
   */
  async readFile(body) {
    return read(await this.#open("file", { body }));
  }

  /**
   * @param {object} body
   * @param {AbortSignal} signal
   * @returns {Promise<AsyncGenerator<string>>}
   */
  async search(body, signal) {
    return lines(await this.#open("search", { body, signal }));
  }

  /** @param {"start" | "restart"} action */
  async launch(action) {
    this.#socket = await runDaemonCommand(action);
  }

  /** Follows the stream until the extension ends. A daemon that the user has stopped stays stopped. */
  async follow() {
    let mayStart = true;
    let failedStarts = 0;
    while (!this.#disposed.signal.aborted) {
      try {
        await this.#readStream();
        mayStart = false;
        failedStarts = 0;
      } catch (error) {
        if (mayStart || hasCode(error, "unreachable")) {
          failedStarts = (await this.#tryToStart()) ? 0 : failedStarts + 1;
          mayStart = failedStarts > 0;
        } else {
          this.#setState("stopped");
        }
      }
      const pause = this.state === "connecting" ? 50 : RETRY_MS * Math.max(failedStarts, 1);
      await sleep(Math.min(pause, MAX_RETRY_MS));
    }
  }

  dispose() {
    this.#disposed.abort();
  }

  /** Returns once a stream that has opened has ended. */
  async #readStream() {
    const timer = setTimeout(() => this.#setState("slow"), SLOW_MS);
    const opening = this.#open("stream", { signal: this.#disposed.signal });
    const response = await opening.finally(() => clearTimeout(timer));
    try {
      this.#setState((await this.#isOld()) ? "old" : "ready");
      for await (const line of lines(response)) {
        if (line.startsWith("data:")) this.events.fire(JSON.parse(line.slice("data:".length)));
      }
    } catch {
      // The next attempt shows what has become of the daemon.
    }
    this.#setState("connecting");
  }

  /** Builds of one version can differ, so this asks for the newest route that is needed. */
  async #isOld() {
    const reply = this.#open("timeline", {}).then(read);
    return hasCode(await reply.catch((error) => error), "no-such-route");
  }

  async #tryToStart() {
    try {
      await this.launch("start");
      this.#setState("connecting");
      return true;
    } catch (error) {
      // The view then offers a button, which tries again and shows the cause.
      this.#setState(hasCode(error, "missing") ? "missing" : "stopped");
      return false;
    }
  }

  /**
   * @param {string} route
   * @param {Parameters<typeof open>[2]} options
   */
  async #open(route, options) {
    if (!this.#socket) {
      const hint = "Open ckpt in the activity bar to see why.";
      throw new CkptError({ code: "stopped", message: "the daemon is not running", hint });
    }
    return open(this.#socket, route, options);
  }

  /** @param {DaemonState} state */
  #setState(state) {
    if (state !== this.state) {
      this.state = state;
      this.stateChanged.fire();
    }
  }
}

exports.Daemon = Daemon;
