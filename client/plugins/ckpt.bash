# Written by `ckptctl setup`, which replaces or removes it. Tells ckpt of each command in a watched repo.
# shellcheck shell=bash

# PS0 needs bash 4.4. An agent reports its own commands.
if [[ $- != *i* || -n ${CLAUDECODE-}${CODEX_THREAD_ID-}${GEMINI_CLI-}${CURSOR_AGENT-}${COPILOT_CLI-}${OPENCODE-} ]] ||
  ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)) || ! shopt -q promptvars; then
  return 0
fi

__ckpt_program="@PROGRAM@"
__ckpt_roots_file="@ROOTS@"
__ckpt_variables=("@VARIABLES@")
# Of the current command: 0 if it was not reported, 1 if it was, and 2 if its text was a guess.
__ckpt_state=${__ckpt_state-0}
# Of the last command that was reported.
__ckpt_number=${__ckpt_number-0}
__ckpt_status=${__ckpt_status-}
__ckpt_traced=${__ckpt_traced-}
__ckpt_is_tracing=${__ckpt_is_tracing-0}
# The end of the history at the last prompt: its number, or in bash 4, which hides that, its entry.
__ckpt_history_end=${__ckpt_history_end-}

# Replaces the subshell that calls it.
__ckpt_exec_hook() {
  builtin export "${__ckpt_variables[@]}" "CKPT_TRACED=${__ckpt_traced:0:30000}"
  exec "$__ckpt_program" hook bash "$1" $$ "$2" "$__ckpt_status" </dev/null >/dev/null 2>&1
}

# Runs in a subshell of PS0, and prints the new value of __ckpt_state.
__ckpt_before() {
  local roots=() root line is_near=0 state=1 event=start history_end='\!' first_word
  mapfile -t roots 2>/dev/null <"$__ckpt_roots_file"
  ((${#roots[@]})) || return 0
  line=$(HISTTIMEFORMAT='' builtin history 1)
  history_end=${history_end@P}
  ((BASH_VERSINFO[0] > 4)) || history_end=$line
  line=${line#*[0-9][* ] }
  line=${line:0:30000}
  builtin cd -P . 2>/dev/null || return 0
  for root in "${roots[@]}"; do
    [[ $PWD/ == "$root"/* || $line == *"${root##*/}"* ]] && is_near=1
  done
  ((is_near)) || return 0

  # A line that did not enter the history is a repeat, unless bash has another reason to omit it.
  # Without cmdhist, an entry may be a part of a command.
  if ! shopt -q cmdhist || { [[ $history_end == "$__ckpt_history_end" || ! -o history ]] &&
    [[ ${HISTCONTROL-} == *ignore[sb]* || -n ${HISTIGNORE-} || ${HISTSIZE-} == 0 || ! -o history ]]; }; then
    state=2 event=guess
  fi
  first_word=${line#"${line%%[! ]*}"}
  first_word=${first_word%%[[:space:]]*}
  if [[ -n $first_word && -n ${BASH_ALIASES[$first_word]-} ]]; then
    builtin export "CKPT_EXPANDED=${BASH_ALIASES[$first_word]}${line#*"$first_word"}"
  fi
  builtin export "CKPT_COMMAND=$line"
  # Of several lines that are pasted at once, only the last is followed by a prompt.
  ((__ckpt_state)) && __ckpt_status=
  builtin echo "$state"
  __ckpt_exec_hook "$event" $((__ckpt_number + 1))
}

# The DEBUG trap. It collects the commands of a line whose text was a guess, until the prompt's begin.
__ckpt_trace() {
  local status=$? prompt_commands
  ((__ckpt_is_tracing)) || return "$status"
  ((__ckpt_is_tracing == 2)) && __ckpt_traced='' __ckpt_is_tracing=1
  prompt_commands=${PROMPT_COMMAND[*]-}
  if [[ ${prompt_commands//[[:space:];\{]/} == "${BASH_COMMAND//[[:space:];]/}"* ]]; then
    __ckpt_is_tracing=0
  elif ((${#__ckpt_traced} < 30000)); then
    __ckpt_traced+=$BASH_COMMAND$'\n'
  else
    __ckpt_is_tracing=0
  fi
  return "$status"
}

__ckpt_after() {
  local status=$? statuses="${PIPESTATUS[*]}" -
  # bash 4 takes ${!-} for an unset variable.
  set +u
  if ((__ckpt_state)); then
    __ckpt_status=$status
    # Before bash 5.1 the prompt has one command line, in which only the first command sees the status.
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 501)) && [[ $PROMPT_COMMAND != "$__ckpt_first"* ]]; then
      __ckpt_status=${__bp_last_ret_value-}
    fi
    # Nothing was traced, so another trap may have replaced ours.
    ((__ckpt_is_tracing == 2)) && __ckpt_has_trap=
    # A trace shows no `&`, no `!` and no pipe into a subshell.
    if ((__ckpt_state == 2)) &&
      [[ ${!-} != "${__ckpt_last_job-}" || $status == 0 && $statuses == *[1-9]* ]]; then
      __ckpt_status=
    fi
    ((__ckpt_state == 2 && __ckpt_is_tracing != 2)) || __ckpt_traced=
    __ckpt_state=0 __ckpt_is_tracing=0
    (__ckpt_exec_hook end "$__ckpt_number") 2>/dev/null || true
  fi
  __ckpt_last_job=${!-}
  return "$status"
}

# Runs last before a prompt. Only here can it see a DEBUG trap that another file has set.
__ckpt_prepare() {
  local number='\!' others=()
  __ckpt_history_end=${number@P}
  ((BASH_VERSINFO[0] > 4)) || __ckpt_history_end=$(HISTTIMEFORMAT='' builtin history 1)
  if [[ -z ${__ckpt_has_trap-} ]]; then
    __ckpt_has_trap=1
    eval "others=($(builtin trap -p DEBUG))"
    # The argument keeps $_. The last command decides whether bash runs the user's, so it must succeed.
    # shellcheck disable=SC2016
    local ours='{ __ckpt_trace "$_" && : "$_"; } 2>/dev/null' succeed='{ : "$_"; } 2>/dev/null'
    [[ ${others[2]-} == *__ckpt_trace* ]] || builtin trap -- "$ours; ${others[2]-$succeed}" DEBUG
  fi
  return 0
}
declare -ft __ckpt_prepare
__ckpt_has_trap=

# Only arithmetic can set a variable from within a prompt. It expands to nothing.
if [[ ${PS0-} != *__ckpt_before* ]]; then
  # shellcheck disable=SC2016
  PS0='${BASH:0:(__ckpt_state=0$({ __ckpt_before; } 2>/dev/null),__ckpt_number+=__ckpt_state>0,__ckpt_is_tracing=__ckpt_state&2,0)}'${PS0-}
  # Another shell would lack the function.
  export -n PS0
fi

# The redirections hide these from `set -x`. The && passes a failure on without setting off `set -e`.
__ckpt_first='{ __ckpt_after && :; } 2>/dev/null'
__ckpt_last='{ __ckpt_prepare; } 2>/dev/null'
if [[ ${PROMPT_COMMAND[*]-} == *__ckpt_after* ]]; then
  return 0
elif ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
  # Each element sees the true status. The first is left to whoever assigns a plain string.
  PROMPT_COMMAND[0]=${PROMPT_COMMAND[0]-}
  PROMPT_COMMAND+=("$__ckpt_first; $__ckpt_last")
else
  # shellcheck disable=SC2178,SC2128 # Here it is a string.
  PROMPT_COMMAND=$__ckpt_first$'\n'${PROMPT_COMMAND-}$'\n'$__ckpt_last
fi
