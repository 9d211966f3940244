# Written by `ckptctl setup`, which replaces or removes it. Tells ckpt of each command in a watched repo.

# An agent reports its own commands.
if [[ ! -o interactive || -n ${CLAUDECODE-}${CODEX_THREAD_ID-}${GEMINI_CLI-}${CURSOR_AGENT-}${COPILOT_CLI-}${OPENCODE-} ]]; then
  return 0
fi

typeset -g __ckpt_program="@PROGRAM@"
typeset -g __ckpt_roots_file="@ROOTS@"
typeset -ga __ckpt_variables
__ckpt_variables=("@VARIABLES@")
# Of the last command that was reported.
typeset -gi __ckpt_number __ckpt_is_open
typeset -g __ckpt_status

__ckpt_hook() {
  local -x $__ckpt_variables
  $__ckpt_program hook zsh $1 $$ $__ckpt_number "$__ckpt_status" </dev/null >/dev/null 2>&1
  return 0
}

# The first argument is the line as it was typed, and the third has its aliases expanded.
__ckpt_before() {
  emulate -L zsh
  [[ -r $__ckpt_roots_file ]] || return 0
  local root here=${PWD:A}
  for root in ${(f)"$(<$__ckpt_roots_file)"}; do
    if [[ $here/ == $root/* || $3 == *${root:t}* ]]; then
      # Without a history there is no typed line, and no telling whether it began with a space.
      local -x CKPT_COMMAND=${${1:- $3}[1,30000]} CKPT_EXPANDED=${3[1,30000]}
      ((__ckpt_is_open)) && __ckpt_status=
      __ckpt_number+=1
      __ckpt_is_open=1
      __ckpt_hook start
      break
    fi
  done
  return 0
}

__ckpt_after() {
  local exit_status=$?
  emulate -L zsh
  ((__ckpt_is_open)) || return 0
  __ckpt_is_open=0
  __ckpt_status=$exit_status
  __ckpt_hook end
}

autoload -Uz add-zsh-hook
add-zsh-hook preexec __ckpt_before
add-zsh-hook precmd __ckpt_after
