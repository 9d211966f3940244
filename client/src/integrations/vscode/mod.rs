//! Installs the extension into VS Code and the editors that are built on it.

mod package;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ckpt_api::{Code, Error, IoContext, Result, text};
pub use package::Package;

use super::setup::{Action, FileEdit, Installation};

const PROGRAMS: [&str; 5] = ["code", "code-insiders", "cursor", "codium", "code-server"];

/// A call of an editor's command line.
pub enum ExtensionChange {
    Install(Package, PathBuf),
    Uninstall,
}

pub fn programs() -> impl Iterator<Item = PathBuf> {
    PROGRAMS.into_iter().filter_map(ckpt_client::find_on_path)
}

/// One edit for each editor that lacks the extension or has another build of it, or, for a
/// removal, that has it.
pub fn edits(installation: &Installation, install: bool) -> Result<Vec<FileEdit>> {
    if install && programs().next().is_none() {
        let message = format!("none of these is on your PATH: {}", PROGRAMS.join(", "));
        let hint = "In the editor, run \"Shell Command: Install 'code' command in PATH\". Or write the extension with `ckptctl setup vscode --vsix ckpt.vsix`, and install that file.";
        return Err(Error::new(Code::BadRequest, message, hint));
    }
    let mut edits = Vec::new();
    for program in programs() {
        let package = Package::for_installation(installation);
        let listing = run(Command::new(&program).args(["--list-extensions", "--show-versions"]))?;
        let version =
            listing.lines().find_map(|it| it.strip_prefix(package::ID)?.strip_prefix('@'));
        let change = match (install, version) {
            (true, version) if version != Some(&package.version) => {
                // Not in /tmp, which an editor that came as a snap or a flatpak cannot read.
                ExtensionChange::Install(package, installation.state_dir.join("ckpt.vsix"))
            }
            (false, Some(_)) => ExtensionChange::Uninstall,
            _ => continue,
        };
        edits.push(FileEdit { path: program, action: Action::Extension(change) });
    }
    Ok(edits)
}

impl ExtensionChange {
    pub fn apply(&self, program: &Path) -> Result<()> {
        let mut command = Command::new(program);
        match self {
            Self::Install(package, file) => {
                ckpt_api::create_private_dir(&file.with_file_name(""))?;
                package.write(file)?;
                command.arg("--install-extension").arg(file).arg("--force")
            }
            Self::Uninstall => command.args(["--uninstall-extension", package::ID]),
        };
        run(&mut command).map(drop)
    }
}

fn run(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = command.stdin(Stdio::null()).output().cannot("run", &program)?;
    if !output.status.success() {
        let said = text::one_line(&text::decode(&[output.stderr, output.stdout].concat()));
        let hint = "Check that the editor starts. Or write the extension with `ckptctl setup vscode --vsix ckpt.vsix`, and install that file.";
        return Err(Error::new(Code::Io, format!("{} failed: {said}", program.display()), hint));
    }
    Ok(text::decode(&output.stdout))
}
