// Finds and runs ckptctl. That is only ever done to start the daemon.

const { execFile } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const vscode = require("vscode");
const { CkptError } = require("./socket.js");

/**
 * What `ckptctl setup` has packed with the extension. It is empty in a package for any machine.
 * @type {{ckptctl?: string, socket?: string, env?: Record<string, string>}}
 */
const installed = JSON.parse(fs.readFileSync(path.join(__dirname, "../../paths.json"), "utf8"));

/** @returns {string | undefined} */
function findProgram() {
  // The setting's scope is the machine, so a workspace cannot name a program.
  const configured = vscode.workspace.getConfiguration("ckpt").get("path", "");
  const usualDirs = [".cargo/bin", ".local/bin"].map((dir) => path.join(os.homedir(), dir));
  const dirs = [...(process.env.PATH ?? "").split(path.delimiter), ...usualDirs];
  const onPath = dirs.map((dir) => path.join(dir, "ckptctl"));
  const candidates = [configured, installed.ckptctl ?? "", ...onPath];
  // A relative path could lead into the workspace.
  return candidates.find((file) => path.isAbsolute(file) && fs.existsSync(file));
}

/**
 * Returns the path of the socket.
 * @param {"start" | "restart"} action
 * @returns {Promise<string>}
 */
function runDaemonCommand(action) {
  return new Promise((resolve, reject) => {
    const program = findProgram();
    if (!program) {
      const hint = "Install ckpt, or set `ckpt.path`.";
      return reject(new CkptError({ code: "missing", message: "ckptctl was not found", hint }));
    }
    const options = { cwd: "/", env: { ...process.env, ...installed.env } };
    execFile(program, ["--json", "daemon", action], options, (failure, output) => {
      try {
        const reply = JSON.parse(output);
        return reply.error ? reject(new CkptError(reply.error)) : resolve(reply.socket);
      } catch {
        const message = `${program} failed: ${failure?.message ?? output}`;
        reject(new CkptError({ code: "io", message, hint: "Check the setting `ckpt.path`." }));
      }
    });
  });
}

exports.findProgram = findProgram;
exports.installed = installed;
exports.runDaemonCommand = runDaemonCommand;
