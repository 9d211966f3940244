//! Describes a plan for an editor, which shows each file beside what it would become.

use std::collections::HashSet;

use bstr::ByteSlice;
use ckpt_api::{ReviewFile, ReviewHunk};

use super::text::TextDiff;
use super::{Hunks, changes_mode, is_edit};
use crate::error::Result;
use crate::model::{Change, worth_showing};

const MAX_TEXT_BYTES: usize = 32 << 20;

impl Hunks<'_> {
    /// The files that have hunks other than the `kept` ones.
    pub fn review(&self, kept: &[String]) -> Result<Vec<ReviewFile>> {
        let kept: HashSet<&str> = kept.iter().map(String::as_str).collect();
        let mut files = Vec::new();
        let mut text_bytes = 0;
        for change in worth_showing(self.changes) {
            let mut file = self.review_file(change, &kept)?;
            if !file.hunks.is_empty() {
                text_bytes += file.text.as_ref().map_or(0, String::len);
                file.text.take_if(|_| text_bytes > MAX_TEXT_BYTES);
                files.push(file);
            }
        }
        Ok(files)
    }

    fn review_file(&self, change: &Change, kept: &HashSet<&str>) -> Result<ReviewFile> {
        let whole =
            |is_mode| ReviewHunk { id: self.whole_id(change), lines_before: 0, lines: 0, is_mode };
        let (mut hunks, text) = match self.texts(change)? {
            Some([old, new]) if is_edit(change) => {
                let diff = TextDiff::new(&change.path, &old, &new)?;
                let open = diff.edits_except(kept);
                let edits = open.iter().map(|edit| ReviewHunk {
                    id: edit.id.clone(),
                    lines_before: edit.lines.old.start as u64,
                    lines: edit.lines.old.len() as u64,
                    is_mode: false,
                });
                let hunks =
                    changes_mode(change).then(|| whole(true)).into_iter().chain(edits).collect();
                (hunks, Some(diff.apply(&open.iter().map(|edit| edit.id.as_str()).collect())))
            }
            texts => (vec![whole(false)], texts.map(|[_, new]| new)),
        };
        hunks.retain(|hunk| !kept.contains(hunk.id.as_str()));
        // An editor can copy from this text into the file, so no byte may be replaced.
        let text = text.filter(|bytes| bytes.is_utf8()).map(|bytes| ckpt_api::text::decode(&bytes));
        Ok(ReviewFile { change: change.to_wire(), text, hunks })
    }
}
