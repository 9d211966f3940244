// HTTP on the daemon's Unix socket.

const http = require("node:http");
const readline = require("node:readline");
const { buffer } = require("node:stream/consumers");

/** An error with a cause and a next step, as the daemon gives them. */
class CkptError extends Error {
  /** @param {{code: string, message: string, hint: string}} error */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

/**
 * Returns the response once its head has come. A request with a body is a POST.
 * @param {string} socketPath
 * @param {string} route
 * @param {{body?: object, signal?: AbortSignal}} options
 * @returns {Promise<http.IncomingMessage>}
 */
async function open(socketPath, route, { body, signal }) {
  const method = body ? "POST" : "GET";
  /** @type {http.IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    // With the default agent, the editor would send this to the user's proxy.
    const options = { socketPath, path: `/v1/${route}`, method, signal, agent: new http.Agent() };
    const request = http.request(options, resolve);
    request.on("error", (cause) => reject(connectionError(cause)));
    request.end(body && JSON.stringify(body));
  });
  if (response.statusCode !== 200) {
    throw new CkptError(JSON.parse((await read(response)).toString()).error);
  }
  return response;
}

/**
 * @param {http.IncomingMessage} response
 * @returns {Promise<Buffer>}
 */
function read(response) {
  return buffer(response).catch((cause) => Promise.reject(connectionError(cause)));
}

/**
 * Yields each line as it comes.
 * @param {http.IncomingMessage} response
 * @returns {AsyncGenerator<string>}
 */
async function* lines(response) {
  try {
    yield* readline.createInterface({ input: response });
  } catch (cause) {
    throw connectionError(cause);
  }
}

/**
 * @param {unknown} cause
 * @returns {CkptError}
 */
function connectionError(cause) {
  const isTimeout = cause instanceof Error && cause.name === "AbortError";
  // A daemon that stops cleanly removes its socket.
  const isStopped = cause instanceof Error && "code" in cause && cause.code === "ENOENT";
  return new CkptError({
    code: isTimeout ? "timeout" : isStopped ? "stopped" : "unreachable",
    message: isTimeout ? "the daemon is not answering" : "the daemon is not running",
    hint: "Try again, or run `ckptctl doctor` in a terminal.",
  });
}

/**
 * @param {unknown} error
 * @param {...string} codes
 * @returns {error is CkptError}
 */
function hasCode(error, ...codes) {
  return error instanceof CkptError && codes.includes(error.code);
}

exports.CkptError = CkptError;
exports.hasCode = hasCode;
exports.lines = lines;
exports.open = open;
exports.read = read;
