// Runs an operation that changes files: plan, confirm, run exactly that plan, and offer Undo.

const vscode = require("vscode");
const { hasCode } = require("../daemon/socket.js");
const { notify, withProgress } = require("../ui/messages.js");
const { count } = require("../ui/text.js");
const { describeCaveats, describePlan, isEmpty, paragraphs } = require("./plan_text.js");
const { saveFirst, unsavedAmong } = require("./unsaved.js");

/** @import { PostReplies, RestoreReply, RewindReply } from "../api" */
/** @import { Folder } from "../workspace.js" */

/** After a longer wait for a plan, the user may have turned to something else. */
const STILL_SHOWN_MS = 10_000;

/**
 * @template {"restore" | "revert" | "rewind" | "undo"} Route
 * @typedef {object} Operation
 * @property {Route} route
 * @property {object} request
 * @property {string} button
 * @property {(planned: PostReplies[Route]) => string} question
 * @property {(planned: PostReplies[Route]) => string} [introduction]
 * @property {Record<string, object>} [variants] More buttons, each with what it adds to the request.
 * @property {boolean} [isShown] The user is looking at the change, so a plan without surprises needs no dialog.
 */

/**
 * Returns undefined if nothing was done.
 * @template {"restore" | "revert" | "rewind" | "undo"} Route
 * @param {Folder} folder
 * @param {Operation<Route>} operation
 * @returns {Promise<PostReplies[Route] | undefined>}
 */
async function apply(folder, operation) {
  const { route, request, button } = operation;
  const began = Date.now();
  const planned = await withProgress("Planning", folder.post(route, { ...request, dry_run: true }));
  const { plan } = planned;
  const conflicts = plan.revert?.conflicts ?? [];
  const affected = [...plan.changes, ...conflicts];
  const unsaved = unsavedAmong(folder, affected);
  if (unsaved.length > 0) {
    return (await saveFirst(unsaved)) ? apply(folder, operation) : undefined;
  }

  const isBlocked = conflicts.length > 0 && !plan.revert?.markers;
  const forks = "forks_conversation" in planned && planned.forks_conversation;
  const variants = isBlocked
    ? { "Use Conflict Markers": { markers: true } }
    : (operation.variants ?? {});
  const canRun = !isBlocked && (!isEmpty(plan) || forks);
  const buttons = [...(canRun ? [button] : []), ...Object.keys(variants)];
  if (buttons.length === 0) {
    notify(paragraphs("There is nothing to change.", describeCaveats(plan)));
    return undefined;
  }
  const detail = paragraphs(
    operation.introduction?.(planned),
    describePlan(plan) || "No file changes.",
  );
  const isShown = operation.isShown && Date.now() - began < STILL_SHOWN_MS;
  const chosen =
    isShown && canRun && conflicts.length === 0
      ? button
      : await vscode.window.showWarningMessage(
          operation.question(planned),
          { modal: true, detail },
          ...buttons,
        );
  if (!chosen) return undefined;
  if (chosen !== button) {
    return apply(folder, {
      ...operation,
      request: { ...request, ...variants[chosen] },
      variants: {},
    });
  }
  // An agent inside the editor may have edited a document meanwhile.
  if (unsavedAmong(folder, affected).length > 0) return apply(folder, operation);

  try {
    const approved = "id" in planned ? planned.id : plan.id;
    return await withProgress("Changing files", folder.post(route, { ...request, approved }));
  } catch (error) {
    if (hasCode(error, "plan-changed")) return apply(folder, { ...operation, isShown: false });
    throw error;
  }
}

/**
 * @param {Folder} folder
 * @param {string} summary
 * @param {RestoreReply | RewindReply} done
 * @param {Record<string, () => unknown>} [actions]
 */
function report(folder, summary, { plan, safety }, actions = {}) {
  const changed = plan.changes.length !== 1 && `${count(plan.changes.length, "path")} changed.`;
  const leftAlone =
    plan.left_alone.length > 0 && `${count(plan.left_alone.length, "path")} left alone.`;
  const message = [`${summary}.`, changed, leftAlone].filter(Boolean).join(" ");
  notify(message, safety ? { ...actions, Undo: () => undo(folder, safety.id) } : actions);
}

/**
 * Only the last operation can be undone, but an earlier one's notification may still be on the screen.
 * @param {Folder} folder
 * @param {string} [meant] The safety checkpoint of the operation that the user has in mind.
 */
async function undo(folder, meant) {
  const done = await apply(folder, {
    route: "undo",
    request: {},
    button: "Undo",
    question: ({ plan }) =>
      meant && meant !== plan.target.id
        ? `That is no longer the last operation. Undo the last one instead (${plan.undoes})?`
        : `Undo ${plan.undoes}?`,
  });
  if (done) report(folder, "Undone", done);
}

exports.apply = apply;
exports.report = report;
exports.undo = undo;
