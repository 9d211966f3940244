//! Where the mirror's files are kept. A path is relative to the mirror's top, with `/` between names.

mod bucket;
mod directory;

use std::path::PathBuf;

pub use bucket::BucketAccess;
use ckpt_api::config::Mirror as Settings;
use ckpt_api::{Code, Error, Result, real_path};

/// The start of the name of a file that is being written.
pub const UNFINISHED: &str = ".unfinished-";
/// No file that ckpt writes is as large.
const MAX_FILE_BYTES: u64 = 512 << 20;

pub trait Storage: Send + Sync {
    /// The paths and sizes of all files below a directory, whose path ends with `/`.
    fn list(&self, dir: &str) -> Result<Vec<(String, u64)>>;

    /// None if there is no such file.
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;

    /// Afterwards the file is whole and durable. Before, it is as it was.
    fn write(&self, path: &str, bytes: &[u8]) -> Result<()>;

    /// Like `write`, but it leaves a file that exists as it is.
    fn create(&self, path: &str, bytes: &[u8]) -> Result<()>;

    fn delete(&self, path: &str) -> Result<()>;

    /// Whether reading is slow enough for a cache to be worth it.
    fn is_remote(&self) -> bool;
}

pub enum Location {
    Directory(PathBuf),
    Bucket { name: String, prefix: String },
}

impl Location {
    /// An absolute path counts as a `file://` URL. Neither is percent-decoded.
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("file", url.trim()));
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let names: Vec<&str> = prefix.split('/').filter(|name| !name.is_empty()).collect();
        let has_dots = names.iter().any(|name| matches!(*name, "." | ".."));
        match scheme.to_lowercase().as_str() {
            "file" if matches!(name, "" | "localhost") && !prefix.is_empty() => {
                Ok(Self::Directory(real_path(format!("/{prefix}").as_ref())))
            }
            "s3" if ckpt_api::regex!(r"^[\w.-]+$").is_match(name) && !has_dots => {
                let prefix = names.iter().map(|name| format!("{name}/")).collect();
                Ok(Self::Bucket { name: name.into(), prefix })
            }
            _ => {
                let hint = "Give `file:///DIR`, with three slashes, or `s3://BUCKET/PREFIX`.";
                Err(Error::new(Code::BadRequest, "that is not the URL of a mirror", hint))
            }
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Directory(dir) => format!("file://{}", dir.display()),
            Self::Bucket { name, prefix } => {
                format!("s3://{name}/{prefix}").trim_end_matches('/').into()
            }
        }
    }
}

pub fn open(url: &str, settings: &Settings, remembered: &BucketAccess) -> Result<Box<dyn Storage>> {
    Ok(match Location::parse(url)? {
        Location::Directory(dir) => Box::new(directory::Directory(dir)),
        Location::Bucket { name, prefix } => {
            let access = BucketAccess::in_force(settings, remembered);
            Box::new(bucket::Bucket::new(name, prefix, access, settings.timeout)?)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_write_them() {
        let url = |text| Location::parse(text).ok().map(|location| location.url());
        for (text, expected) in [
            ("file:///no/such dir/", "file:///no/such dir"),
            ("FILE://localhost/no/such", "file:///no/such"),
            (" /no/such ", "file:///no/such"),
            ("s3://bucket", "s3://bucket"),
            ("S3://my.bucket//a/b/", "s3://my.bucket/a/b"),
        ] {
            assert_eq!(url(text).as_deref(), Some(expected));
        }
        for text in [
            "",
            "dir",
            "file://dir/x",
            "file:///",
            "s3://",
            "s3://k:s@b/p",
            "s3://b/../c",
            "https://b/p",
        ] {
            assert_eq!(url(text), None, "{text}");
        }
    }
}
