// The parts of the daemon's replies that the extension reads. `GET /v1/openapi.json` has them all.

export interface WirePath {
  path: string;
  path_b64?: string;
}

export interface FileChange extends WirePath {
  status: string;
  directory?: boolean;
  from?: WirePath;
}

export interface Snag extends WirePath {
  why: string;
}

export interface Problem {
  message: string;
  hint: string;
}

export interface Head {
  branch: string | null;
  head: string | null;
}

export interface TestResult {
  command: string | null;
  passed: boolean;
  partial: boolean;
  failing: string[];
}

export interface Checkpoint {
  id: string;
  name: string;
  kind: string;
  created_at: string;
  created_by: string;
  description: string | null;
  session: string | null;
  turn: number | null;
  prompt: string | null;
  command: string | null;
  parent: string | null;
  pinned: boolean;
  git: Head | null;
  git_action: string | null;
  git_operation: string | null;
  test: TestResult | null;
  files: number;
  files_changed: number;
  changes: FileChange[];
}

export interface RepoStatus extends WirePath {
  id: string;
  state: string;
  latest: Checkpoint | null;
  last_test: TestResult | null;
  last_pass: Checkpoint | null;
  problems: Problem[];
}

export interface TimelineGroup {
  turn: number | null;
  prompt: string | null;
  taken_back: boolean;
  steps: Checkpoint[];
}

export interface TimelineSection {
  session: string | null;
  agent: string | null;
  groups: TimelineGroup[];
}

export interface Version {
  checkpoint: Checkpoint;
  agent: string | null;
  prompt: string | null;
  doubt: string | null;
  files: FileChange[];
}

export interface ReviewHunk {
  id: string;
  is_mode: boolean;
  lines_before: number;
  lines: number;
}

export interface ReviewFile extends FileChange {
  text: string | null;
  hunks: ReviewHunk[];
}

export interface RestorePlan {
  id: string;
  target: Checkpoint;
  changes: FileChange[];
  left_alone: (WirePath & { reason: string })[];
  edited_since: WirePath[];
  index: WirePath[];
  merging: boolean | null;
  operation: string | null;
  head: { from: Head; to: Head } | null;
  rebuilt: WirePath[];
  undoes: string | null;
  revert: { conflicts: Snag[]; markers: boolean; unattributed: Snag[] } | null;
  review?: ReviewFile[];
  warnings: string[];
}

export interface RestoreReply {
  applied: boolean;
  plan: RestorePlan;
  safety: Checkpoint | null;
}

export interface RewindReply {
  applied: boolean;
  id: string;
  turn: number;
  prompts: string[];
  plan: RestorePlan;
  safety: Checkpoint | null;
  resume: { command: string } | null;
  conversation_problem: string | null;
  forks_conversation: boolean;
}

export interface SearchMatch extends WirePath {
  type: "match";
  line: number;
  text: string;
  last: string;
  last_at: string;
  present: boolean;
}

export type SearchEvent =
  | SearchMatch
  | { type: "progress" }
  | { type: "done"; truncated: boolean }
  | { type: "failed"; error: Problem & { code: string } };

export interface BlameLine {
  checkpoint: string | null;
  created_at: string | null;
  agent: string | null;
  session: string | null;
  turn: number | null;
  prompt: string | null;
  doubt: string | null;
}

/** The changes that a review or a revert is about, in the fields of a revert's request. */
export type Selection = { ref: string } | { session: string; turn?: number };

export interface GetReplies {
  status: { repo: RepoStatus | null };
  timeline: { sections: TimelineSection[]; has_more: boolean };
  turns: { session: string; turns: { number: number; prompt: string }[] };
  checkpoints: { checkpoints: Checkpoint[] };
}

export interface PostReplies {
  watch: unknown;
  hooks: unknown;
  pin: unknown;
  delete: unknown;
  "commands/start": { checkpoint: Checkpoint | null };
  "commands/end": unknown;
  checkpoints: Checkpoint;
  diff: { from: string; to: string | null; files: FileChange[] };
  log: { versions: Version[]; next: string | null };
  deleted: { files: (WirePath & { last: string; deleted_at: string })[] };
  blame: { lines: BlameLine[] };
  restore: RestoreReply;
  revert: RestoreReply;
  undo: RestoreReply;
  rewind: RewindReply;
  recover: {
    id: string;
    lost: { kind: string; name: string; subject: string | null }[];
    fetch: unknown[];
    files: Checkpoint | null;
    warnings: string[];
  };
}

export interface StreamEvent {
  type: string;
  repo?: { id: string };
}
