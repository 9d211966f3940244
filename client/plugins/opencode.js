// Written by `ckptctl setup`, which replaces or removes it. Passes opencode's events to ckpt.
import { spawn } from "node:child_process";

const paths = JSON.parse("@PATHS@");

export const Ckpt = async ({ directory }) => {
  const replies = new Map();
  const notes = new Map();
  const parents = new Map();

  // Never rejects: a throw here would block the tool.
  const sendEvent = (type, session_id, fields = {}) =>
    new Promise((resolve) => {
      const env = { ...process.env, ...paths.env };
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

  // A subagent has a session of its own in opencode, but its work belongs to its parent's turn.
  const topSession = (session) => (parents.has(session) ? topSession(parents.get(session)) : session);

  const startSession = (session) => {
    notes.set(session, sendEvent("session.created", session));
    return notes.get(session);
  };

  return {
    event: async ({ event: { type, properties = {} } }) => {
      const { info, part } = properties;
      const session = properties.sessionID ?? part?.sessionID ?? info?.id;
      if (type.startsWith("session.") && info?.parentID) parents.set(info.id, info.parentID);
      if (parents.has(session)) return;
      if (type === "message.part.updated" && part?.type === "text") {
        replies.set(session, part.text);
      } else if (type === "session.idle") {
        await sendEvent(type, session, { text: replies.get(session) });
      } else if (["session.created", "session.compacted"].includes(type)) {
        await startSession(session);
      } else if (["session.deleted", "todo.updated"].includes(type)) {
        await sendEvent(type, session, { todos: properties.todos });
      }
    },
    "chat.message": async ({ sessionID }, { parts = [] }) => {
      if (parents.has(sessionID)) return;
      // With --continue, no event announces the session.
      await (notes.get(sessionID) ?? startSession(sessionID));
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      replies.set(sessionID, undefined);
      await sendEvent("chat.message", sessionID, { text: typed.map((part) => part.text).join("\n") });
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      await sendEvent("tool.execute.before", topSession(sessionID), { tool, callID, args });
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const fields = { tool, callID, args, output: result?.output, exit: result?.metadata?.exit };
      await sendEvent("tool.execute.after", topSession(sessionID), fields);
    },
    "experimental.session.compacting": async ({ sessionID }) => {
      if (!parents.has(sessionID)) await sendEvent("session.compacting", sessionID);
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
