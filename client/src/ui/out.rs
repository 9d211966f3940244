//! Where output goes: coloured and paged on a terminal, plain anywhere else.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use anstyle::Style;

pub struct Out {
    sink: BufWriter<Box<dyn Write>>,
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
        struct Shared(Rc<RefCell<Vec<u8>>>);
        impl Write for Shared {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.borrow_mut().write(bytes)
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let written = Rc::new(RefCell::new(Vec::new()));
        let sink: Box<dyn Write> = Box::new(Shared(written.clone()));
        print(&mut Self {
            sink: BufWriter::new(sink),
            pager: None,
            width: None,
            colour: false,
            is_stderr: false,
        });
        String::from_utf8_lossy(&written.take()).into_owned()
    }

    pub fn has_colour(&self) -> bool {
        self.colour
    }

    pub fn paint(&self, style: Style, text: impl Display) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    pub fn line(&mut self, text: impl Display) {
        let written = writeln!(self.sink, "{text}");
        self.exit_on_failure(written);
    }

    pub fn styled(&mut self, style: Style, text: impl Display) {
        self.line(self.paint(style, text));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        let written = self.sink.write_all(bytes);
        self.exit_on_failure(written);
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
        let flushed = self.sink.flush();
        self.exit_on_failure(flushed);
        // Closes the pager's input. It would otherwise wait for more.
        self.sink = BufWriter::with_capacity(0, Box::new(io::sink()));
        let _ = self.pager.as_mut().map(Child::wait);
    }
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
