//! Paths in JSON. JSON holds only UTF-8, but a file name may be any bytes.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};

use crate::{Code, Error, Result};

wire! {
    #[derive(Default)]
    pub struct WirePath {
        /// The path as text. Bytes that are not valid UTF-8 are replaced by U+FFFD.
        #[serde(default)]
        pub path: String,
        /// The exact bytes, in base64. Present only if the path is not valid UTF-8.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub path_b64: Option<String>,
    }
}

query! {
    /// Names the repo that a request is about.
    pub struct Place {
        /// The absolute path of anything inside the repo. It need not exist.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// The same in base64, for a path that is not UTF-8.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path_b64: Option<String>,
        /// A repo's id. It takes precedence over the path.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub repo: Option<String>,
    }
}

impl WirePath {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self {
            path: String::from_utf8_lossy(bytes).into_owned(),
            path_b64: str::from_utf8(bytes).is_err().then(|| STANDARD.encode(bytes)),
        }
    }

    pub fn to_path(&self) -> Result<PathBuf> {
        let bytes = match &self.path_b64 {
            None => self.path.clone().into_bytes(),
            Some(encoded) => STANDARD_PAD_INDIFFERENT
                .decode(encoded)
                .map_err(|cause| bad_path(format!("`path_b64` is not base64: {cause}")))?,
        };
        if bytes.contains(&0) {
            return Err(bad_path("a path cannot hold a NUL byte".into()));
        }
        Ok(OsString::from_vec(bytes).into())
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for WirePath {
    fn from(path: &P) -> Self {
        Self::from_bytes(path.as_ref().as_os_str().as_bytes())
    }
}

/// Prints the path as text that is safe on a terminal.
impl std::fmt::Display for WirePath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let exact = self.to_path().unwrap_or_else(|_| self.path.clone().into());
        f.pad(&crate::text::escape(exact.as_os_str().as_bytes()))
    }
}

impl Place {
    pub fn at(path: &Path) -> Self {
        let WirePath { path, path_b64 } = path.into();
        Self { path: Some(path), path_b64, repo: None }
    }

    /// Returns the path as it was given, if one was.
    pub fn to_path(&self) -> Result<Option<PathBuf>> {
        if self.path.is_none() && self.path_b64.is_none() {
            return Ok(None);
        }
        let path = self.path.clone().unwrap_or_default();
        WirePath { path, path_b64: self.path_b64.clone() }.to_path().map(Some)
    }

    pub fn absolute_path(&self) -> Result<PathBuf> {
        match self.to_path()? {
            Some(path) if path.is_absolute() => Ok(path),
            Some(path) => Err(bad_path(format!("`{}` is not an absolute path", path.display()))),
            None => Err(bad_path("the request has no `path`".into())),
        }
    }
}

fn bad_path(message: String) -> Error {
    Error::new(
        Code::BadRequest,
        message,
        "Give the absolute path of a file or directory in the repo.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_is_not_utf8_carries_base64() {
        assert_eq!(WirePath::from("é.txt").path_b64, None);
        let odd = WirePath::from_bytes(b"a\xff");
        assert_eq!(serde_json::to_string(&odd).unwrap(), r#"{"path":"a�","path_b64":"Yf8="}"#);
        assert_eq!(odd.to_path().unwrap().as_os_str().as_bytes(), b"a\xff");
    }
}
