//! Differences between two trees.

use crate::{Place, WirePath};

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
        /// A file, a symlink or a directory took the place of another of the three.
        TypeChanged,
        /// It is still there, but could not be saved.
Skipped,
/// In git's index only: a conflict.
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
        /// A REF; `latest` unless given.
        pub from: Option<String>,
        /// A REF; the files as they are now unless given.
        pub to: Option<String>,
        /// Limits the diff. Each is absolute, or relative to the repo's root.
        pub paths: Vec<WirePath>,
        /// Count added and removed lines, which reads the files.
        pub stat: bool,
        /// Include each file's patch.
        pub patch: bool,
        /// Put binary contents in patches, so that `git apply` takes them.
        pub binary: bool,
        /// Withhold the contents of rescued files even if `paths` names them.
        pub conceal_rescued: bool,
    }

    pub struct DiffReply {
        /// The id of the older side.
        pub from: String,
        /// The id of the newer side; null for the files as they are now.
        pub to: Option<String>,
        pub files: Vec<FileDiff>,
        /// True when the patches outgrew one reply, and the later files have none.
        pub truncated: bool,
    }

    pub struct FileDiff {
        #[serde(flatten)]
        pub change: FileChange,
        /// A rescued file that was not named by path: its contents are not shown.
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
