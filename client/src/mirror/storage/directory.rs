//! A mirror in a directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use ckpt_api::{Error, IoContext, Result};
use tempfile::NamedTempFile;

use super::{MAX_FILE_BYTES, Storage, UNFINISHED};

pub struct Directory(pub PathBuf);

impl Directory {
    fn list_into(&self, dir: &str, files: &mut Vec<(String, u64)>) -> io::Result<()> {
        let entries = match self.0.join(dir).read_dir() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let path = format!("{dir}{}", entry.file_name().to_string_lossy());
            match entry.metadata() {
                Ok(found) if found.is_dir() => self.list_into(&format!("{path}/"), files)?,
                Ok(found) if found.is_file() => files.push((path, found.len())),
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes a file under another name, and has `rename` give it its own.
    fn write_with(
        &self,
        path: &str,
        bytes: &[u8],
        rename: impl FnOnce(NamedTempFile, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let file = self.0.join(path);
        let write = || {
            let mut dir = self.0.clone();
            // The top is never made here: if it is gone, its disk is probably not mounted.
            for name in Path::new(path).parent().into_iter().flatten() {
                match fs::create_dir(dir.join(name)) {
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                    created => created.and_then(|()| sync_dir(&dir))?,
                }
                dir.push(name);
            }
            // Others may read it, as another machine's user must. It is encrypted.
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let mut draft =
                tempfile::Builder::new().prefix(UNFINISHED).permissions(mode).tempfile_in(&dir)?;
            draft.as_file_mut().write_all(bytes)?;
            draft.as_file().sync_all()?;
            rename(draft, &file)?;
            sync_dir(&dir)
        };
        write().map_err(|cause| Error::io("write", &file, &cause))
    }
}

/// Some network file systems cannot sync a directory.
fn sync_dir(dir: &Path) -> io::Result<()> {
    match File::open(dir)?.sync_all() {
        Err(cause) if matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

impl Storage for Directory {
    fn list(&self, dir: &str) -> Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        self.list_into(dir, &mut files).cannot("list", self.0.join(dir))?;
        Ok(files)
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let file = self.0.join(path);
        let size = match file.metadata() {
            Ok(found) if found.is_file() => found.len().min(MAX_FILE_BYTES),
            Err(cause)
                if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(cause).cannot("read", &file);
            }
            _ => return Ok(None),
        };
        let mut bytes = Vec::with_capacity(size as usize);
        match File::open(&file).and_then(|opened| opened.take(size).read_to_end(&mut bytes)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(bytes)).cannot("read", &file),
        }
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write_with(path, bytes, |draft, file| Ok(draft.persist(file).map(drop)?))
    }

    fn create(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write_with(path, bytes, |draft, file| match draft.persist_noclobber(file) {
            // Some file systems have neither hard links nor a rename that refuses to replace.
            Err(failed) if !file.exists() => Ok(failed.file.persist(file).map(drop)?),
            _ => Ok(()),
        })
    }

    fn delete(&self, path: &str) -> Result<()> {
        let file = self.0.join(path);
        match fs::remove_file(&file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.cannot("delete", &file),
        }
    }

    fn is_remote(&self) -> bool {
        false
    }
}
