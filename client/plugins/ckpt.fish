# Written by `ckptctl setup`, which replaces or removes it. Tells ckpt of each command in a watched repo.
#
# fish waits for another thread in each command substitution, which takes up to several milliseconds.
# So text is taken apart with named groups, each of which sets the local variable of that name.

# An agent reports its own commands.
if status is-interactive; and test -z "$CLAUDECODE$CODEX_THREAD_ID$GEMINI_CLI$CURSOR_AGENT$COPILOT_CLI$OPENCODE"
    set -g __ckpt_program "@PROGRAM@"
    set -g __ckpt_roots_file "@ROOTS@"
    set -g __ckpt_variables "@VARIABLES@"
    # Of the last command that was reported.
    set -q __ckpt_number; or set -g __ckpt_number 0

    function __ckpt_hook --argument-names event line expanded
        test -x $__ckpt_program; or return 0
        set -l name
        set -l value
        for variable in $__ckpt_variables
            string match -qr -- '(?s)^(?<name>[^=]*)=(?<value>.*)' $variable
            set -fx $name $value
        end
        string match -qr -- '(?s)^(?<value>.{0,30000})' "$line"
        set -lx CKPT_COMMAND $value
        string match -qr -- '(?s)^(?<value>.{0,30000})' "$expanded"
        set -lx CKPT_EXPANDED $value
        $__ckpt_program hook fish $event $fish_pid $__ckpt_number "$__ckpt_status" </dev/null >/dev/null 2>&1
    end

    # An alias is a function, which has the alias's text as its description.
    function __ckpt_expand_alias --argument-names name arguments
        set -l description (functions --details --verbose -- $name)[5]
        set -l text (string replace -rf '^alias [^ =]+[ =]' '' -- $description)
        and echo $text $arguments
    end

    function __ckpt_before --on-event fish_preexec --argument-names line
        test -r $__ckpt_roots_file; or return 0
        set -l here (pwd -P)/
        set -l is_near false
        set -l name
        while read -l root
            string match -qr -- '(?<name>[^/]*)$' $root
            # `string replace` finds plain text. The newlines tie the root to the start of the path.
            if string replace -q -- \n$root/ '' \n$here; or string replace -q -- $name '' $line
                set is_near true
            end
        end <$__ckpt_roots_file
        test $is_near = true; or return 0
        # A leading space keeps the text out of the store.
        test -n "$fish_private_mode"; and set line " $line"
        set -g __ckpt_number (math $__ckpt_number + 1)
        set -g __ckpt_is_open
        set -l arguments
        set -l expanded
        string match -qr -- '(?s)^\s*(?<name>[^ ]*) ?(?<arguments>.*)' $line
        if functions -q -- $name
            set expanded (__ckpt_expand_alias $name $arguments | string collect)
        end
        __ckpt_hook start $line $expanded
    end

    function __ckpt_after --on-event fish_postexec
        set -l exit_status $status
        set -q __ckpt_is_open; or return 0
        set -e __ckpt_is_open
        set -g __ckpt_status $exit_status
        __ckpt_hook end
    end
end
