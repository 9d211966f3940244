// Written by `ckptctl setup`, which replaces or removes it. Passes opencode's events to ckpt.
import { spawn } from "node:child_process";

const paths = JSON.parse("@PATHS@");

export const Ckpt = async ({ directory }) => {
  const replies = new Map();
  const notes = new Map();

  // Never rejects: a throw here would block the tool.
  const sendEvent = (type, session_id, fields = {}) =>
    new Promise((resolve) => {
      const env = paths.home ? { ...process.env, CKPT_HOME: paths.home } : process.env;
      const options = { env, stdio: ["pipe", "pipe", "ignore"], timeout: 3000 };
      const hook = spawn(paths.ckptctl, ["hook", "opencode"], options);
      let output = "";
      hook.stdout.setEncoding("utf8").on("data", (chunk) => (output += chunk));
      hook.on("error", () => resolve("")).on("close", () => resolve(output));
      hook.stdin.on("error", () => {});
      hook.stdin.end(JSON.stringify({ type, session_id, cwd: directory, ...fields }));
    })
      .then((output) => (output ? JSON.parse(output).context : undefined))
      .catch(() => undefined);

  return {
    event: async ({ event: { type, properties = {} } }) => {
      const session = properties.sessionID ?? properties.info?.id;
      const part = properties.part;
      if (type === "message.part.updated" && part?.type === "text") {
        replies.set(part.sessionID, part.text);
      } else if (type === "session.idle") {
        await sendEvent(type, session, { text: replies.get(session) });
      } else if (["session.created", "session.compacted"].includes(type)) {
        notes.set(session, sendEvent("session.created", session));
        await notes.get(session);
      } else if (["session.deleted", "todo.updated"].includes(type)) {
        await sendEvent(type, session, { todos: properties.todos });
      }
    },
    "chat.message": async ({ sessionID }, { parts = [] }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      replies.set(sessionID, undefined);
      await sendEvent("chat.message", sessionID, { text: typed.map((part) => part.text).join("\n") });
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      await sendEvent("tool.execute.before", sessionID, { tool, callID, args });
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const fields = { tool, callID, args, output: result?.output, exit: result?.metadata?.exit };
      await sendEvent("tool.execute.after", sessionID, fields);
    },
    "experimental.session.compacting": async ({ sessionID }) => {
      await sendEvent("session.compacting", sessionID);
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const note = await notes.get(sessionID);
      if (note) system.push(note);
    },
    dispose: async () => {
      await Promise.all([...replies.keys()].map((session) => sendEvent("dispose", session)));
    },
  };
};
