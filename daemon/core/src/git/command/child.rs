//! A git child process. Separate threads block on its pipes, so that the caller can time out.

use std::io::{self, Cursor, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::{Error, Result};
use crate::git::time_budget::TimeBudget;
use crate::git::worker::spawn;

const CHUNK_SIZE: usize = 64 << 10;
/// Git removes its lock files when it gets SIGTERM, if it is given a moment.
const TIME_TO_CLEAN_UP: Duration = Duration::from_millis(100);

/// Reading it yields git's standard output. If it is dropped early, it kills git's process group.
pub struct Child<'a> {
    budget: &'a TimeBudget,
    group: Option<Pid>,
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    ended: Receiver<io::Result<Output>>,
}

impl<'a> Child<'a> {
    pub fn start(mut command: Command, input: &[u8], budget: &'a TimeBudget) -> Result<Self> {
        budget.check()?;
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
        let mut process =
            command.spawn().map_err(|cause| Error::git(format!("cannot run it: {cause}")))?;
        let (send_chunk, chunks) = sync_channel(4);
        let (send_end, ended) = sync_channel(1);
        let group = Some(Pid::from_child(&process));
        let child = Self { budget, group, chunks, chunk: Cursor::default(), ended };

        let (stdin, stdout) = (process.stdin.take(), process.stdout.take());
        spawn(move || drop(send_end.send(process.wait_with_output())))?;
        if let Some(stdout) = stdout {
            spawn(move || forward(stdout, &send_chunk))?;
        }
        if let Some(mut stdin) = stdin {
            let input = input.to_vec();
            // If git stops reading, its exit status says why.
            spawn(move || drop(stdin.write_all(&input)))?;
        }
        Ok(child)
    }

    /// Waits for its exit status and standard error.
    pub fn finish(mut self) -> Result<Output> {
        let ended = self.budget.wait_for(&self.ended)?;
        let output =
            ended.ok_or_else(|| Error::git("its exit status was lost"))?.map_err(Error::git)?;
        self.group = None;
        Ok(output)
    }
}

impl Read for Child<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(next) = self.budget.wait_for(&self.chunks).map_err(io::Error::other)?
        {
            self.chunk = Cursor::new(next?);
        }
        self.chunk.read(buffer)
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        // It fails only if the whole group has ended already.
        if let Some(group) = self.group
            && kill_process_group(group, Signal::TERM).is_ok()
        {
            let _ = self.ended.recv_timeout(TIME_TO_CLEAN_UP);
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn forward(mut stdout: ChildStdout, chunks: &SyncSender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK_SIZE];
    loop {
        let chunk = match stdout.read(&mut buffer) {
            Ok(0) => return,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            outcome => outcome.map(|size| buffer[..size].to_vec()),
        };
        if chunks.send(chunk).is_err() {
            return;
        }
    }
}
