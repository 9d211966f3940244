//! Differences between two trees.

use crate::{Place, Snag, WirePath};

wire! {
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum ChangeStatus {
        Added,
        Modified,
        Deleted,
        Renamed,
        /// Only the permission bits differ.
        ModeChanged,
        /// The path changed between being a file, a symlink and a directory.
        TypeChanged,
        /// The path still exists, but could not be saved.
        Skipped,
        /// A merge conflict. It occurs only in changes to git's index.
        Unmerged,
        #[serde(other)]
        Other,
    }

    pub struct FileChange {
        #[serde(flatten)]
        pub path: WirePath,
        pub status: ChangeStatus,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub directory: bool,
        /// The old path of a renamed file.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub from: Option<WirePath>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct DiffRequest {
        #[serde(flatten)]
        pub place: Place,
        /// A REF, or a range `A..B`. The default is `latest`.
        pub from: Option<String>,
        /// A REF. The default is the current files.
        pub to: Option<String>,
        /// Limits the diff to these paths. Each is absolute, or relative to the repo's root.
        pub paths: Vec<WirePath>,
        /// Count added and removed lines, which reads the files.
        pub stat: bool,
        /// Include each file's patch.
        pub patch: bool,
        /// Include binary contents in patches, so that `git apply` can apply them.
        pub binary: bool,
        /// Withhold the contents of rescued files even if `paths` names them.
        pub conceal_rescued: bool,
    }

    pub struct DiffReply {
        /// The id of the older side.
        pub from: String,
        /// The id of the newer side; null for the current files.
        pub to: Option<String>,
        pub files: Vec<FileDiff>,
        /// True if the patches exceeded the size limit of a reply. The later files then have no
        /// patch.
        pub truncated: bool,
        /// For a session or a turn: the changes that are left out, because someone else may have
        /// made them.
        #[serde(default)]
        pub unattributed: Vec<Snag>,
    }

    pub struct FileDiff {
        #[serde(flatten)]
        pub change: FileChange,
        /// True if the contents are hidden, because this is a rescued file that the request did not
        /// name.
        pub withheld: bool,
        pub binary: bool,
        pub added: Option<u64>,
        pub removed: Option<u64>,
        pub patch: Option<String>,
    }
}

impl ChangeStatus {
    /// The letter that git uses.
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Modified | Self::ModeChanged => 'M',
            Self::Deleted => 'D',
            Self::Renamed => 'R',
            Self::TypeChanged => 'T',
            Self::Skipped => 'S',
            Self::Unmerged => 'U',
            Self::Other => '?',
        }
    }
}
