// The commands that save, restore, revert, rewind, recover and pin.

const vscode = require("vscode");
const { findProgram, installed } = require("../daemon/program.js");
const { hasCode } = require("../daemon/socket.js");
const { notify, registerCommands, withProgress } = require("../ui/messages.js");
const { ago, fileNames, oneLine, shortId, stepTitle, withoutLinks } = require("../ui/text.js");
const { hasChanges } = require("../ui/tree.js");
const { apply, report, undo } = require("./apply.js");
const { pickStep, pickTurn } = require("./pick.js");
const { paragraphs, section } = require("./plan_text.js");

/** @import { Row } from "../ui/tree.js" */
/** @import { Folder, Workspace } from "../workspace.js" */

/** @param {Folder} folder */
async function save(folder) {
  const { files } = await withProgress("Comparing", folder.post("diff", {}));
  const changed =
    files.length > 0 ? `with new changes to ${fileNames(files, files.length)}` : "as they are";
  const hasUnsaved = vscode.workspace.textDocuments.some((document) => document.isDirty);
  const prompt = `Saves the files on disk, ${changed}.${hasUnsaved ? " Unsaved text is not included." : ""}`;
  const options = {
    title: "Save a Checkpoint",
    placeHolder: "Name (optional)",
    prompt: withoutLinks(prompt),
  };
  const name = await vscode.window.showInputBox(options);
  if (name === undefined) return;
  const saved = await withProgress(
    "Saving",
    folder.post("checkpoints", { name: name.trim() || null }),
  );
  notify(`Saved the checkpoint ${saved.name}.`, {
    Undo: () => deleteCheckpoint(folder, saved),
  });
}

/**
 * @param {Folder} folder
 * @param {import("../api").Checkpoint} checkpoint
 */
async function deleteCheckpoint(folder, { id, name }) {
  const detail = "No file changes. A version that only this checkpoint holds is lost for good.";
  const question = `Delete the checkpoint ${name}?`;
  if (await vscode.window.showWarningMessage(question, { modal: true, detail }, "Delete")) {
    await folder.post("delete", { refs: [id] });
  }
}

/**
 * @param {Row | undefined} row
 * @param {boolean} [force]
 * @returns {Promise<void>}
 */
async function restore(row, force = false) {
  if (!row?.folder || !row.step) return;
  const { folder, step } = row;
  const headHasMoved = JSON.stringify(step.git) !== JSON.stringify(folder.repo?.latest?.git);
  try {
    const done = await apply(folder, {
      route: "restore",
      request: { ref: step.id, force },
      button: "Restore",
      question: () => `Restore the files to “${stepTitle(step)}” (${ago(step.created_at)})?`,
      variants: headHasMoved && step.git ? { "Move HEAD Too...": { head: true } } : {},
    });
    if (done) report(folder, `Restored ${shortId(step.id)}`, done);
  } catch (error) {
    if (!hasCode(error, "other-branch") || force) throw error;
    const options = { modal: true, detail: error.message };
    const question = "This checkpoint is from another branch. Go on to see its plan?";
    if (await vscode.window.showWarningMessage(question, options, "Continue"))
      await restore(row, true);
  }
}

/** @param {Row} row */
async function restoreVersion({ folder, version }) {
  if (!folder || !version) return;
  const { path, path_b64 } = version.file;
  const done = await apply(folder, {
    route: "restore",
    request: { ref: version.ref, paths: [{ path, path_b64 }] },
    button: "Restore",
    question: ({ plan }) => `Restore ${path} as it was ${ago(plan.target.created_at)}?`,
  });
  if (done) report(folder, `Restored ${path}`, done);
}

/** @param {Row | undefined} row */
async function revert(row) {
  if (!row?.folder || !row.changes) return;
  const { selection, title } = row.changes;
  const done = await apply(row.folder, {
    route: "revert",
    request: selection,
    button: "Revert",
    question: () => `Take back the changes of “${title}”?`,
    introduction: () => "Other changes stay, also later ones to the same files.",
  });
  if (done) report(row.folder, "Reverted", done);
}

/** @param {Row | undefined} row */
async function rewind(row) {
  if (!row?.folder || !row.changes) return;
  const { folder } = row;
  const done = await apply(folder, {
    route: "rewind",
    request: row.changes.selection,
    button: "Rewind",
    question: ({ turn }) => `Go back to just before turn ${turn}?`,
    introduction: ({ prompts, conversation_problem }) =>
      paragraphs(
        section("These prompts are taken back:", prompts.map(oneLine)),
        conversation_problem
          ? `The conversation is not rewound: ${conversation_problem}.`
          : "The conversation is forked from there. The original stays as it is.",
      ),
  });
  if (!done) return;
  const { resume } = done;
  /** @type {Record<string, () => unknown>} */
  const actions = {};
  if (resume) actions["Resume in Terminal"] = () => runInTerminal(folder, resume.command);
  report(folder, `Rewound to before turn ${done.turn}`, done, actions);
}

/** @param {Folder} folder */
async function recover(folder) {
  const plan = await withProgress(
    "Looking for lost commits",
    folder.post("recover", { dry_run: true }),
  );
  if (plan.lost.length === 0) return notify("Git has lost nothing that ckpt knows of.");
  const needsFetch = plan.fetch.length > 0;
  const lost = plan.lost.map(
    ({ kind, name, subject }) => `${kind} ${name}${subject ? `: ${subject}` : ""}`,
  );
  const detail = paragraphs(
    section("Git has lost:", lost),
    plan.files && "The files are restored too.",
    section("Note:", plan.warnings),
    needsFetch && "Some commits must be fetched first, which ckptctl does in a terminal.",
    "No branch or tag that exists is moved or deleted.",
  );
  if (
    !(await vscode.window.showInformationMessage(
      "Bring these back?",
      { modal: true, detail },
      "Recover",
    ))
  )
    return;
  if (needsFetch) return runInTerminal(folder, '"$CKPTCTL" recover');
  const done = await withProgress("Recovering", folder.post("recover", { approved: plan.id }));
  notify(
    [`Recovered ${done.lost.map(({ name }) => name).join(", ")}.`, ...done.warnings].join(" "),
  );
}

/**
 * @param {Row} row
 * @param {boolean} pinned
 */
async function setPinned({ folder, step }, pinned) {
  if (!folder || !step) return;
  /** @param {boolean} value */
  const send = (value) => folder.post("pin", { ref: step.id, pinned: value });
  await send(pinned);
  const outcome = pinned ? "is pinned, so it is never pruned" : "is no longer pinned";
  notify(`Checkpoint ${shortId(step.id)} ${outcome}.`, { Undo: () => send(!pinned) });
}

/**
 * @param {Folder} folder
 * @param {string} command
 */
function runInTerminal(folder, command) {
  const env = { ...installed.env, CKPTCTL: findProgram() ?? "ckptctl" };
  const terminal = vscode.window.createTerminal({ name: "ckpt", cwd: folder.path, env });
  terminal.show();
  terminal.sendText(command);
}

/**
 * @param {Workspace} workspace
 * @param {vscode.Disposable[]} disposables
 */
function registerOperations(workspace, disposables) {
  /** @param {(folder: Folder) => Promise<unknown>} run */
  const inFolder = (run) => async () => {
    const folder = await workspace.pickFolder((folder) => folder.repo !== null);
    if (folder) await run(folder);
  };
  registerCommands(disposables, {
    save: inFolder(save),
    undo: inFolder(undo),
    recover: inFolder(recover),
    restoreVersion,
    /** @param {Row | undefined} row */
    restore: async (row) => restore(row ?? (await pickStep(workspace, "Restore the files to…"))),
    /** @param {Row | undefined} row */
    revert: async (row) =>
      revert(row ?? (await pickStep(workspace, "Take back the changes of…", hasChanges))),
    /** @param {Row | undefined} row */
    rewind: async (row) => rewind(row ?? (await pickTurn(workspace, "Go back to just before…"))),
    /** @param {Row} row */
    pin: (row) => setPinned(row, true),
    /** @param {Row} row */
    unpin: (row) => setPinned(row, false),
  });
}

exports.registerOperations = registerOperations;
