# Written by `ckptctl setup`, which replaces or removes it. Tells ckpt of each command in a watched repo.

# An agent reports its own commands.
if status is-interactive; and test -z "$CLAUDECODE$CODEX_THREAD_ID$GEMINI_CLI$CURSOR_AGENT$COPILOT_CLI$OPENCODE"
    set -g __ckpt_program "@PROGRAM@"
    set -g __ckpt_roots_file "@ROOTS@"
    set -g __ckpt_variables "@VARIABLES@"
    # Of the last command that was reported.
    set -q __ckpt_number; or set -g __ckpt_number 0

    function __ckpt_hook --argument-names event line expanded
        test -x $__ckpt_program; or return 0
        for variable in $__ckpt_variables
            set -l pair (string split -m 1 = -- $variable)
            set -fx $pair[1] $pair[2]
        end
        set -lx CKPT_COMMAND (string sub -l 30000 -- "$line" | string collect)
        set -lx CKPT_EXPANDED (string sub -l 30000 -- "$expanded" | string collect)
        $__ckpt_program hook fish $event $fish_pid $__ckpt_number "$__ckpt_status" </dev/null >/dev/null 2>&1
    end

    # An alias is a function, which has the alias's text as its description.
    function __ckpt_expand_alias --argument-names line
        set -l words (string split -m 1 ' ' -- (string trim -l -- $line | string collect))
        functions -q -- $words[1]; or return 0
        set -l description (functions --details --verbose -- $words[1])[5]
        set -l text (string replace -rf '^alias [^ =]+[ =]' '' -- $description)
        and echo $text $words[2]
    end

    function __ckpt_before --on-event fish_preexec --argument-names line
        test -r $__ckpt_roots_file; or return 0
        set -l here (pwd -P)/
        set -l is_near false
        while read -l root
            set -l name (string replace -r '.*/' '' -- $root | string escape --style regex)
            if string match -qr -- '^'(string escape --style regex -- $root/) $here
                or string match -qr -- $name $line
                set is_near true
            end
        end <$__ckpt_roots_file
        test $is_near = true; or return 0
        # A leading space keeps the text out of the store.
        test -n "$fish_private_mode"; and set line " $line"
        set -g __ckpt_number (math $__ckpt_number + 1)
        set -g __ckpt_is_open
        __ckpt_hook start $line (__ckpt_expand_alias $line | string collect)
    end

    function __ckpt_after --on-event fish_postexec
        set -l exit_status $status
        set -q __ckpt_is_open; or return 0
        set -e __ckpt_is_open
        set -g __ckpt_status $exit_status
        __ckpt_hook end
    end
end
