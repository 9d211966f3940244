//! Where output goes: coloured and paged on a terminal, plain anywhere else.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Child, Command, Stdio};

use anstyle::{AnsiColor, Style};

use super::text::short;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub struct Out {
    sink: BufWriter<Box<dyn Write>>,
    /// If set, output is collected here instead of going to `sink`.
    captured: Option<Vec<u8>>,
    pager: Option<Child>,
    /// The terminal's width. `None` if the output is not a terminal.
    pub width: Option<usize>,
    colour: bool,
    is_stderr: bool,
}

impl Out {
    fn new(sink: impl Write + IsTerminal + std::os::fd::AsFd + 'static, is_stderr: bool) -> Self {
        let width = sink.is_terminal().then(|| {
            terminal_size::terminal_size_of(&sink).map_or(80, |(width, _)| width.0.into())
        });
        let is_colour_off = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            sink: BufWriter::new(Box::new(sink)),
            captured: None,
            pager: None,
            width,
            colour: width.is_some() && !is_colour_off,
            is_stderr,
        }
    }

    pub fn stdout() -> Self {
        Self::new(io::stdout(), false)
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), true)
    }

    pub fn paged() -> Self {
        let mut out = Self::stdout();
        out.pager = out.width.and_then(|_| start_pager());
        if let Some(input) = out.pager.as_mut().and_then(|pager| pager.stdin.take()) {
            out.sink = BufWriter::new(Box::new(input));
        }
        out
    }

    /// Returns what `print` writes, as plain text.
    pub fn capture(print: impl FnOnce(&mut Self)) -> String {
        let mut out = Self {
            sink: BufWriter::new(Box::new(io::sink())),
            captured: Some(Vec::new()),
            pager: None,
            width: None,
            colour: false,
            is_stderr: false,
        };
        print(&mut out);
        String::from_utf8_lossy(out.captured.as_deref().unwrap_or_default()).into_owned()
    }

    pub fn has_colour(&self) -> bool {
        self.colour
    }

    pub fn paint(&self, style: Style, text: impl Display) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// The start of a checkpoint's id, in the colour of ids.
    pub fn short_id(&self, id: &str) -> String {
        self.paint(YELLOW, short(id))
    }

    pub fn line(&mut self, text: impl Display) {
        self.bytes(format!("{text}\n").as_bytes());
    }

    pub fn styled(&mut self, style: Style, text: impl Display) {
        self.line(self.paint(style, text));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        if let Some(captured) = &mut self.captured {
            return captured.extend(bytes);
        }
        let written = self.sink.write_all(bytes);
        self.exit_on_failure(written);
    }

    /// Shows what has been printed so far.
    pub fn flush(&mut self) {
        let flushed = self.sink.flush();
        self.exit_on_failure(flushed);
    }

    /// Prints a sentence, and on a terminal breaks it between words.
    pub fn paragraph(&mut self, style: Style, text: &str) {
        for line in super::text::wrap(text, self.width.unwrap_or(usize::MAX)) {
            self.styled(style, line.trim_end());
        }
    }

    /// A paragraph that starts with a label in a style of its own.
    pub fn labelled(&mut self, style: Style, label: &str, text: &str) {
        let lines = super::text::wrap(&format!("{label} {text}"), self.width.unwrap_or(usize::MAX));
        let lines: Vec<&str> = lines.iter().map(|line| line.trim_end()).collect();
        self.line(lines.join("\n").replacen(label, &self.paint(style, label), 1));
    }

    /// Cuts a line to the terminal's width, less `used` columns.
    pub fn fit(&self, text: &str, used: usize) -> String {
        super::table::cut(text, self.width.map_or(usize::MAX, |width| width.saturating_sub(used)))
    }

    /// Prints a heading and up to `limit` items. With no items it prints nothing.
    pub fn list(&mut self, heading: &str, items: &[impl Display], limit: usize) {
        self.section(heading, items, limit, |_, item| item.to_string());
    }

    /// Like [`Self::list`], with `format` making each item's line.
    pub fn section<T>(
        &mut self,
        heading: &str,
        items: &[T],
        limit: usize,
        format: impl Fn(&Self, &T) -> String,
    ) {
        if items.is_empty() {
            return;
        }
        self.line(heading);
        for item in items.iter().take(limit) {
            self.line(format!("  {}", format(self, item)));
        }
        if items.len() > limit {
            self.styled(DIM, format!("  and {} more", items.len() - limit));
        }
    }

    /// Ends the process if stdout cannot be written: quietly if the reader has closed the pipe, as
    /// `head` does, and with an error otherwise.
    fn exit_on_failure(&mut self, written: io::Result<()>) {
        let Err(cause) = written else { return };
        if self.is_stderr {
            return;
        }
        let _ = self.pager.as_mut().map(Child::wait);
        if cause.kind() == io::ErrorKind::BrokenPipe {
            std::process::exit(0);
        }
        let _ = writeln!(io::stderr(), "error: cannot write the output: {cause}");
        std::process::exit(1);
    }
}

impl Drop for Out {
    fn drop(&mut self) {
        self.flush();
        // Closes the pager's input. It would otherwise wait for more.
        self.sink = BufWriter::with_capacity(0, Box::new(io::sink()));
        let _ = self.pager.as_mut().map(Child::wait);
    }
}

pub fn print_json(value: &impl serde::Serialize) {
    Out::stdout().line(serde_json::to_string_pretty(value).unwrap_or_default());
}

fn start_pager() -> Option<Child> {
    let mut command = match std::env::var("PAGER") {
        Ok(pager) if pager.trim().is_empty() => return None,
        Ok(pager) => {
            let mut shell = Command::new("sh");
            shell.args(["-c", &pager]);
            shell
        }
        Err(_) => Command::new("less"),
    };
    // Keep colours, and exit at once if the output fits on one screen.
    command.env("LESS", format!("{} -FRX", std::env::var("LESS").unwrap_or_default()));
    command.stdin(Stdio::piped()).spawn().ok()
}
