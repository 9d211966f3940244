//! The checkpoints on the screen: which match the search, and which is selected.

use ckpt_api::Checkpoint;

#[derive(Default)]
pub struct Timeline {
    /// Newest first, each with the text that a search looks in.
    all: Vec<(Checkpoint, String)>,
    /// Those that match, as places in `all`.
    shown: Vec<usize>,
    /// A place in `shown`.
    pub cursor: usize,
    pub search: String,
}

fn searchable(checkpoint: Checkpoint) -> (Checkpoint, String) {
    let Checkpoint {
        id,
        name,
        kind,
        description,
        prompt,
        command,
        session,
        tags,
        changes,
        test,
        ..
    } = &checkpoint;
    let paths = changes.iter().map(|change| change.path.path.as_str());
    let verdict = test.iter().map(|test| if test.passed { "passed" } else { "failed" });
    let texts = [id, name]
        .into_iter()
        .chain([description, prompt, command, session].into_iter().flatten())
        .chain(tags);
    let text = texts
        .map(String::as_str)
        .chain([kind.as_str()])
        .chain(paths)
        .chain(verdict)
        .collect::<Vec<_>>()
        .join("\n")
        .to_lowercase();
    (checkpoint, text)
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.shown.len()
    }

    pub fn total(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, place: usize) -> Option<&Checkpoint> {
        self.shown.get(place).map(|&n| &self.all[n].0)
    }

    pub fn selected(&self) -> Option<&Checkpoint> {
        self.get(self.cursor)
    }

    /// Makes a change, and keeps the same checkpoint selected. At the very top it follows the newest.
    fn keeping_place(&mut self, follows: bool, change: impl FnOnce(&mut Self)) {
        let selected = self
            .selected()
            .filter(|_| !follows || self.cursor > 0)
            .map(|checkpoint| checkpoint.id.clone());
        change(self);
        let search = self.search.to_lowercase();
        let matches =
            |n: &usize| search.split_whitespace().all(|word| self.all[*n].1.contains(word));
        self.shown = (0..self.all.len()).filter(matches).collect();
        let place = selected.and_then(|id| self.shown.iter().position(|&n| self.all[n].0.id == id));
        self.cursor = place
            .unwrap_or(if follows { self.cursor } else { 0 })
            .min(self.len().saturating_sub(1));
    }

    pub fn set_search(&mut self, search: String) {
        self.keeping_place(false, |timeline| timeline.search = search);
    }

    pub fn replace(&mut self, checkpoints: Vec<Checkpoint>) {
        self.keeping_place(true, |timeline| {
            timeline.all = checkpoints.into_iter().map(searchable).collect()
        });
    }

    /// Adds a checkpoint straight above its parent, or brings one up to date.
    pub fn put(&mut self, checkpoint: Checkpoint) {
        self.keeping_place(true, |Self { all, .. }| {
            let place =
                |id: Option<&String>| all.iter().position(|(known, _)| Some(&known.id) == id);
            match (place(Some(&checkpoint.id)), place(checkpoint.parent.as_ref())) {
                (Some(at), _) => all[at] = searchable(checkpoint),
                (None, parent) => all.insert(parent.unwrap_or(0), searchable(checkpoint)),
            }
        });
    }
}
