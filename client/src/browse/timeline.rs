//! The checkpoints on the screen: which match the search, and which is selected.

use std::collections::HashMap;

use ckpt_api::steps::{absorb, continues, join_steps};
use ckpt_api::{Checkpoint, SearchMatch};

#[derive(Default)]
pub struct Timeline {
    /// Newest first.
    all: Vec<Entry>,
    /// The indices in `all` of those that match the search.
    shown: Vec<usize>,
    /// An index in `shown`.
    pub cursor: usize,
    pub search: String,
    hits: Hits,
}

/// The checkpoints that the daemon found for the search, by id: those that changed such a path, and
/// the first and the last that have such a line.
pub type Hits = HashMap<String, Option<SearchMatch>>;

struct Entry {
    checkpoint: Checkpoint,
    /// Everything that a search looks in, in lower case.
    text: String,
}

impl Entry {
    fn new(checkpoint: Checkpoint) -> Self {
        let Checkpoint { id, name, kind, description, prompt, command, session, .. } = &checkpoint;
        let mut texts = vec![id.as_str(), name, kind.as_str()];
        texts
            .extend([description, prompt, command, session].into_iter().flat_map(Option::as_deref));
        texts.extend(
            checkpoint.git_action.iter().chain(&checkpoint.git_operation).map(String::as_str),
        );
        texts.extend(checkpoint.tags.iter().map(String::as_str));
        texts.extend(checkpoint.changes.iter().map(|change| change.path.path.as_str()));
        if let Some(test) = &checkpoint.test {
            texts.push(if test.passed { "passed" } else { "failed" });
        }
        Self { text: texts.join("\n").to_lowercase(), checkpoint }
    }
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.shown.len()
    }

    pub fn total(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, index: usize) -> Option<&Checkpoint> {
        self.shown.get(index).map(|&n| &self.all[n].checkpoint)
    }

    pub fn selected(&self) -> Option<&Checkpoint> {
        self.get(self.cursor)
    }

    pub fn set_search(&mut self, search: String) {
        let selected = self.selected().map(|checkpoint| checkpoint.id.clone());
        if search != self.search {
            self.hits.clear();
        }
        self.search = search;
        self.cursor = 0;
        self.apply_search(selected);
    }

    pub fn set_hits(&mut self, hits: Hits) {
        let selected = self.selection_to_keep();
        self.hits = hits;
        self.apply_search(selected);
    }

    /// The line that the search found in the selected checkpoint.
    pub fn selected_match(&self) -> Option<&SearchMatch> {
        self.hits.get(&self.selected()?.id)?.as_ref()
    }

    pub fn replace(&mut self, checkpoints: Vec<Checkpoint>) {
        let selected = self.selection_to_keep();
        self.all = join_steps(checkpoints).into_iter().map(Entry::new).collect();
        self.apply_search(selected);
    }

    /// A new checkpoint goes directly above its parent.
    pub fn insert_or_update(&mut self, mut checkpoint: Checkpoint) {
        let selected = self.selection_to_keep();
        let index_of = |id: &String| self.all.iter().position(|entry| entry.checkpoint.id == *id);
        if let Some(index) = index_of(&checkpoint.id) {
            // The entry may describe a whole step, and only these two change later.
            let Checkpoint { pinned, test, .. } = checkpoint;
            self.all[index] =
                Entry::new(Checkpoint { pinned, test, ..self.all[index].checkpoint.clone() });
        } else {
            let parent = checkpoint.parent.as_ref().and_then(index_of);
            if let Some(parent) =
                parent.filter(|&n| continues(&checkpoint, &self.all[n].checkpoint))
            {
                let older = self.all.remove(parent).checkpoint;
                absorb(&mut checkpoint, older);
            }
            self.all.insert(parent.unwrap_or(0), Entry::new(checkpoint));
        }
        self.apply_search(selected);
    }

    /// The selected id. `None` on the first row, where the cursor stays to follow new checkpoints.
    fn selection_to_keep(&self) -> Option<String> {
        if self.cursor == 0 { None } else { Some(self.selected()?.id.clone()) }
    }

    /// Recomputes `shown`, and moves the cursor to the checkpoint `selected` if that is among them.
    fn apply_search(&mut self, selected: Option<String>) {
        let search = self.search.to_lowercase();
        let matches = |&n: &usize| {
            let Entry { checkpoint, text } = &self.all[n];
            self.hits.contains_key(&checkpoint.id)
                || search.split_whitespace().all(|word| text.contains(word))
        };
        self.shown = (0..self.all.len()).filter(matches).collect();
        let is_selected = |&n: &usize| Some(&self.all[n].checkpoint.id) == selected.as_ref();
        let index = self.shown.iter().position(is_selected).unwrap_or(self.cursor);
        self.cursor = index.min(self.len().saturating_sub(1));
    }
}
