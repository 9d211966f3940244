//! Splits a shell line into its commands, as far as is needed to recognise them.
//! Nothing is expanded, and nothing is an error: what is not understood stays a word.

use super::patterns::{is_assignment, is_keyword, matches_word, program, without_wrappers};

/// The rest of a line that nests deeper than this is ignored.
const MAX_DEPTH: usize = 16;
/// `sh -c` within `sh -c` is followed this far.
const MAX_NESTED_SHELLS: usize = 4;

/// The operator after a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operator {
    /// `;`, a line break or the end.
    #[default]
    Sequence,
    And,
    Or,
    Pipe,
    Background,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// Unquoted, without redirections.
    pub words: Vec<String>,
    /// The commands in `( )`, if this command is a subshell.
    pub subshell: Vec<Command>,
    /// The commands in each `$( )` and pair of backquotes.
    pub substituted: Vec<Command>,
    /// Whether its output goes to a file.
    pub writes_file: bool,
    pub then: Operator,
}

impl Command {
    /// Its words without leading variables, keywords and programs such as `sudo`.
    pub fn unwrapped(&self) -> &[String] {
        without_wrappers(&self.words)
    }
}

/// Parses a line, with the lines that it gives to other shells.
pub fn parse_nested(line: &str) -> Vec<Command> {
    let mut commands = parse(line);
    expand_nested(&mut commands, 0);
    commands
}

/// The commands, each followed by those nested in it.
pub fn flatten(commands: &[Command]) -> Vec<&Command> {
    let mut all = Vec::new();
    for command in commands {
        all.push(command);
        all.extend(flatten(&command.subshell));
        all.extend(flatten(&command.substituted));
    }
    all
}

fn parse(line: &str) -> Vec<Command> {
    Parser { rest: line, heredocs: Vec::new() }.list(None, 0)
}

/// Turns `sh -c LINE` into a subshell, and what `find -exec` runs into a command of its own.
fn expand_nested(commands: &mut [Command], depth: usize) {
    if depth >= MAX_NESTED_SHELLS {
        return;
    }
    let is_script_flag =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    for command in commands {
        let words = command.unwrapped();
        if matches!(program(words), "sh" | "bash" | "zsh" | "dash" | "fish")
            && let Some(flag) = words.iter().position(is_script_flag)
            && let Some(script) = words.get(flag + 1)
        {
            let stops_at_failure =
                words[1..=flag].iter().any(|it| matches_word("-e*|-[a-z]e*", it));
            let options = if stops_at_failure { "set -e;" } else { "" };
            command.subshell = parse(&format!("{options}{script}"));
            // The keywords and variables in front of the shell still apply.
            let prefix = command.words.iter().take_while(|it| is_keyword(it) || is_assignment(it));
            command.words.truncate(prefix.count());
        } else if program(words) == "find"
            && let Some(flag) = words.iter().position(|word| word.starts_with("-exec"))
        {
            // The added glob makes a plain `rm` count as removing many files, as it does here.
            let words = [&words[flag + 1..], &["*".into()]].concat();
            command.substituted.push(Command { words, ..Command::default() });
        }
        expand_nested(&mut command.subshell, depth + 1);
        expand_nested(&mut command.substituted, depth + 1);
    }
}

struct Parser<'a> {
    rest: &'a str,
    /// The words that end the here-documents which start on the next line.
    heredocs: Vec<String>,
}

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn take_until(&mut self, end: char) -> &str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    /// Reads commands up to `closer` or the end.
    fn list(&mut self, closer: Option<char>, depth: usize) -> Vec<Command> {
        let mut commands = Vec::new();
        let mut command = Command::default();
        if depth > MAX_DEPTH {
            self.rest = "";
        }
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
            let is_last = self.rest.is_empty()
                || closer.is_some_and(|closer| self.eat(closer.encode_utf8(&mut [0; 4])));
            if !is_last && self.part(&mut command, closer, depth) {
                continue;
            }
            command.then = if is_last { Operator::Sequence } else { self.operator() };
            let finished = std::mem::take(&mut command);
            if !finished.words.is_empty() || !finished.subshell.is_empty() || finished.writes_file {
                commands.push(finished);
            }
            if is_last {
                return commands;
            }
        }
    }

    /// Reads one more part of a command. Returns false at an operator.
    fn part(&mut self, command: &mut Command, closer: Option<char>, depth: usize) -> bool {
        let after_descriptor = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if self.eat("\\\n") {
            // The command continues on the next line.
        } else if self.rest.starts_with('#') {
            self.rest = self.rest.find('\n').map_or("", |end| &self.rest[end..]);
        } else if self.eat("<(") || self.eat(">(") {
            command.substituted.extend(self.list(Some(')'), depth + 1));
        } else if after_descriptor.starts_with(['<', '>']) || self.rest.starts_with("&>") {
            let is_heredoc =
                after_descriptor.starts_with("<<") && !after_descriptor.starts_with("<<<");
            let is_output =
                !after_descriptor.starts_with('<') && !after_descriptor.starts_with(">&");
            self.rest = after_descriptor.trim_start_matches(['<', '>', '&']);
            // The rest of `>|` or `<<-`.
            if !self.eat("|") && is_heredoc {
                self.eat("-");
            }
            self.rest = self.rest.trim_start_matches([' ', '\t']);
            let target = self.word(command, closer, depth);
            command.writes_file |= is_output && !target.starts_with("/dev/");
            if is_heredoc {
                self.heredocs.push(target);
            }
        } else if self.eat("(") {
            command.subshell.extend(self.list(Some(')'), depth + 1));
        } else if self.rest.starts_with([';', '&', '|', '\n', ')']) {
            return false;
        } else {
            let word = self.word(command, closer, depth);
            command.words.push(word);
        }
        true
    }

    fn operator(&mut self) -> Operator {
        let operators = [
            ("&&", Operator::And),
            ("||", Operator::Or),
            ("|&", Operator::Pipe),
            ("|", Operator::Pipe),
            ("&", Operator::Background),
        ];
        if let Some((_, then)) = operators.into_iter().find(|(text, _)| self.eat(text)) {
            return then;
        }
        if self.next() == Some('\n') {
            // Skip the text of each here-document.
            for end in std::mem::take(&mut self.heredocs) {
                while !self.rest.is_empty() && self.take_until('\n').trim() != end {}
            }
        }
        Operator::Sequence
    }

    fn word(&mut self, command: &mut Command, closer: Option<char>, depth: usize) -> String {
        let mut word = String::new();
        let mut quoted = false;
        let ends = |c: char| " \t\r\n;&|<>()".contains(c) || Some(c) == closer;
        while (quoted || !self.rest.starts_with(ends))
            && let Some(c) = self.next()
        {
            match c {
                '"' => quoted = !quoted,
                '\'' if !quoted => word += self.take_until('\''),
                '\\' => word.extend(self.next().filter(|&c| c != '\n')),
                '`' | '$' if c == '`' || self.eat("(") => {
                    let closer = if c == '`' { '`' } else { ')' };
                    command.substituted.extend(self.list(Some(closer), depth + 1));
                    word.push('$');
                }
                _ => word.push(c),
            }
        }
        word
    }
}
