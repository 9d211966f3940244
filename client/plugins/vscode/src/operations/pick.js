// Asks which checkpoint or prompt is meant, for a command that was run from the palette.

const vscode = require("vscode");
const { ago, oneLine, stepCause, stepTitle, withoutIcons } = require("../ui/text.js");
const { changesOf, stepIcon } = require("../ui/tree.js");

/** @import { Checkpoint } from "../api" */
/** @import { Row } from "../ui/tree.js" */
/** @import { Workspace } from "../workspace.js" */

const MAX_CHECKPOINTS = 500;

/**
 * @param {Workspace} workspace
 * @param {string} placeHolder
 * @param {(step: Checkpoint) => boolean} [isSuitable]
 * @returns {Promise<Row | undefined>}
 */
async function pickStep(workspace, placeHolder, isSuitable = () => true) {
  const folder = await workspace.pickFolder();
  if (!folder) return undefined;
  const query = { path: folder.path, limit: String(MAX_CHECKPOINTS) };
  const { checkpoints } = await folder.daemon.get("checkpoints", query);
  const items = checkpoints.filter(isSuitable).map((step) => ({
    label: withoutIcons(stepTitle(step)),
    description: withoutIcons([ago(step.created_at), stepCause(step)].filter(Boolean).join(" · ")),
    iconPath: stepIcon(step),
    row: { folder, step, changes: changesOf(step) },
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder, matchOnDescription: true }))?.row;
}

/**
 * Offers the prompts of the newest agent session.
 * @param {Workspace} workspace
 * @param {string} placeHolder
 * @returns {Promise<Row | undefined>}
 */
async function pickTurn(workspace, placeHolder) {
  const folder = await workspace.pickFolder();
  if (!folder) return undefined;
  const { session, turns } = await folder.daemon.get("turns", { path: folder.path });
  const items = turns.reverse().map(({ number, prompt }) => ({
    label: withoutIcons(oneLine(prompt)),
    description: `turn ${number}`,
    row: { folder, changes: { selection: { session, turn: number }, title: oneLine(prompt) } },
  }));
  return (await vscode.window.showQuickPick(items, { placeHolder }))?.row;
}

exports.pickStep = pickStep;
exports.pickTurn = pickTurn;
