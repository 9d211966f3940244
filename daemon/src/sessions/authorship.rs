//! Decides which tool call made a change. A change is an agent's only on evidence.

use ckpt_core::model::{Order, RelPath};

/// A tool call that has ended.
#[derive(Clone)]
pub struct Call {
    pub session: String,
    /// It is 0 before the session's first prompt.
    pub turn: u64,
    /// The checkpoints on either side. Where the hook before it was missed, there is only the second.
    pub before: Option<Order>,
    pub after: Order,
    /// The session's last checkpoint before the call, which is known even if `before` is not.
    pub not_before: Option<Order>,
    /// The one file that it edits, unless it is a command, which may change any.
    pub file: Option<RelPath>,
    pub command: Option<String>,
    pub saved_in_editor: Vec<RelPath>,
    pub overlapped: bool,
}

pub enum Author<'a> {
    Call(&'a Call),
    /// Any of these calls may have made it, and the text says why that is not certain. With no
    /// call, the suspect is the session that the checkpoint names.
    Perhaps(Vec<&'a Call>, &'static str),
    /// It was made outside any tool call, or in an editor.
    NoAgent,
}

/// How clearly a call names a path. Later variants are clearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    DirectoryInCommand,
    FileInCommand,
    EditedFile,
}

/// A checkpoint whose changes are to be judged.
pub struct Saved<'a> {
    pub at: Order,
    /// The session that it was saved for.
    pub labelled: Option<&'a str>,
    /// It is the first since the daemon started, which then knew of no running call.
    pub follows_restart: bool,
}

impl Call {
    /// Whether the checkpoint at `at` may be from while it ran.
    pub fn may_cover(&self, at: Order) -> bool {
        let start = self.before.or(self.not_before);
        at == self.after || (start.is_some_and(|start| start < at) && at < self.after)
    }
}

pub fn author<'a>(calls: &'a [Call], saved: &Saved<'_>, path: &RelPath) -> Author<'a> {
    let Saved { at, labelled, follows_restart } = *saved;
    let covers = |call: &&Call| match call.before {
        Some(before) => before < at && at <= call.after,
        None if follows_restart => {
            call.not_before.is_some_and(|start| start < at) && at <= call.after
        }
        None => labelled == Some(&call.session) && at == call.after,
    };
    let during: Vec<&Call> = calls.iter().filter(covers).collect();
    let claims = |call: &&&Call| match &call.file {
        Some(file) => file.is_within(path),
        None => call.before.is_some(),
    };
    if during.iter().any(|call| call.saved_in_editor.contains(path)) {
        Author::NoAgent
    } else if during.iter().any(|call| call.overlapped) {
        among_overlapping(during, path)
    } else if let Some(call) = during.iter().find(claims) {
        Author::Call(call)
    } else if during.iter().any(|call| call.before.is_none()) {
        Author::Perhaps(during, "the start of the tool call was not reported")
    } else if !during.is_empty() {
        Author::Perhaps(during, "it changed during a tool call that edited another file")
    } else if labelled.is_some() {
        Author::Perhaps(during, "it changed during a tool call whose end was not reported")
    } else {
        Author::NoAgent
    }
}

/// The call that names the path most clearly wins, unless another session's names it as clearly.
fn among_overlapping<'a>(mut calls: Vec<&'a Call>, path: &RelPath) -> Author<'a> {
    let clearest = calls.iter().map(|call| mention(call, path)).max().flatten();
    calls.retain(|call| mention(call, path) == clearest);
    match calls[..] {
        [first, ..]
            if clearest.is_some() && calls.iter().all(|call| call.session == first.session) =>
        {
            Author::Call(first)
        }
        _ => Author::Perhaps(calls, "another session's tool call ran at the same time"),
    }
}

fn mention(call: &Call, path: &RelPath) -> Option<Mention> {
    if let Some(file) = &call.file {
        return file.is_within(path).then_some(Mention::EditedFile);
    }
    let is_separator = |c: char| c.is_whitespace() || "'\"`<>|&;()=,".contains(c);
    let words = call.command.as_ref()?.split(is_separator);
    let words: Vec<&str> =
        words.map(|word| word.trim_start_matches("./").trim_end_matches('/')).collect();
    // A word may be an absolute path, or be relative to a directory below the root.
    let is_named = |path: &RelPath| {
        let path = format!("/{}", path.to_wire().path);
        words.iter().any(|word| word.ends_with(&path) || path.ends_with(&format!("/{word}")))
    };
    if is_named(path) {
        Some(Mention::FileInCommand)
    } else {
        path.ancestors().any(|dir| is_named(&dir)).then_some(Mention::DirectoryInCommand)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(n: i64) -> Order {
        Order::from_cursor(&format!("{n}.{n}")).unwrap()
    }

    /// A text that starts with `$` is a command, and any other is the file of an editing tool.
    fn call(session: &str, what: &str, overlapped: bool) -> Call {
        let command = what.strip_prefix('$');
        Call {
            session: session.into(),
            turn: 1,
            before: Some(order(1)),
            after: order(2),
            not_before: None,
            file: command.is_none().then(|| RelPath::new(what)),
            command: command.map(Into::into),
            saved_in_editor: Vec::new(),
            overlapped,
        }
    }

    fn verdict(calls: &[Call]) -> String {
        match author(
            calls,
            &Saved { at: order(2), labelled: Some("a"), follows_restart: false },
            &RelPath::new("src/db.rs"),
        ) {
            Author::Call(call) => call.session.clone(),
            Author::Perhaps(calls, _) => format!("perhaps {}", calls.len()),
            Author::NoAgent => "no agent".into(),
        }
    }

    #[test]
    fn of_overlapping_calls_the_one_that_names_the_path_wins() {
        let cases = [
            ("$pytest", "$echo x >src/db.rs", "b"),
            ("$cd src && sed -i s/a/b/ 'db.rs'", "$pytest", "a"),
            ("$touch /home/me/repo/src/db.rs", "$rm -r src/", "a"),
            ("$rm -r ./src", "other.rs", "a"),
            ("$cat src/db.rs", "src/db.rs", "b"),
            ("$cat src/db.rs", "$rm src/db.rs", "perhaps 2"),
            ("$make", "$touch mydb.rs", "perhaps 2"),
        ];
        for (first, second, expected) in cases {
            let calls = [call("a", first, true), call("b", second, true)];
            assert_eq!(verdict(&calls), expected, "{first}, {second}");
        }
    }

    #[test]
    fn a_file_that_was_saved_in_an_editor_is_no_agents() {
        let mut calls = [call("a", "$pytest", false)];
        assert_eq!(verdict(&calls), "a");
        calls[0].saved_in_editor.push(RelPath::new("src/db.rs"));
        assert_eq!(verdict(&calls), "no agent");
    }
}
