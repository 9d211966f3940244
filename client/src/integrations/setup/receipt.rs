//! Remembers what has been set up, so that `doctor` can tell an erased hook from none.

use std::path::{Path, PathBuf};

use ckpt_api::{Dirs, IoContext, Result};

/// An empty file beside the store, which is there while an integration should be.
pub struct Receipt {
    state: PathBuf,
    file: PathBuf,
}

impl Receipt {
    /// `place` tells one installation of a target from another, such as that of another repo.
    pub fn new(dirs: &Dirs, target: &str, place: &Path) -> Self {
        let hash = blake3::hash(ckpt_api::real_path(place).as_os_str().as_encoded_bytes()).to_hex();
        let file = dirs.state.join(format!("setup/{target}-{:.16}", hash.as_str()));
        Self { state: dirs.state.clone(), file }
    }

    pub fn exists(&self) -> bool {
        self.file.exists()
    }

    pub fn set(&self, is_installed: bool) -> Result<()> {
        match (self.exists(), is_installed) {
            (true, false) => std::fs::remove_file(&self.file).cannot("remove", &self.file),
            (false, true) => {
                ckpt_api::create_private_dir(&self.state)?;
                ckpt_api::create_private_dir(&self.file.with_file_name(""))?;
                std::fs::write(&self.file, "").cannot("write", &self.file)
            }
            _ => Ok(()),
        }
    }
}
