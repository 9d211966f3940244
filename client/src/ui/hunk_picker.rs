//! Goes through a plan's hunks with the keys of `git add -p`. It does no I/O, so that the command
//! line and the browser can share it.

use ckpt_api::{ChangeStatus, Hunk};

pub const KEYS: &str = "\
y  apply this hunk
n  do not apply it
q  stop asking, and apply those chosen so far
a  apply this hunk and the later ones of this file
d  apply neither this hunk nor the later ones of this file
j  decide later, and see the next hunk
k  see the previous hunk
s  split this hunk into smaller ones";

pub struct HunkPicker {
    /// Each hunk, and whether to apply it once that has been decided.
    hunks: Vec<(Hunk, Option<bool>)>,
    current: usize,
}

impl HunkPicker {
    pub fn new(hunks: Vec<Hunk>) -> Self {
        Self { hunks: hunks.into_iter().map(|hunk| (hunk, None)).collect(), current: 0 }
    }

    /// None once every hunk has been decided.
    pub fn current(&self) -> Option<&Hunk> {
        self.hunks.get(self.current).map(|(hunk, _)| hunk)
    }

    pub fn question(&self) -> String {
        let Some(hunk) = self.current() else { return String::new() };
        let action = match hunk.file.status {
            ChangeStatus::Added => "Bring this back",
            ChangeStatus::Deleted => "Delete this",
            ChangeStatus::ModeChanged => "Change its permissions back",
            ChangeStatus::TypeChanged => "Put back the file, link or directory that this replaced",
            _ if hunk.patch.is_empty() => "Put back all of its old contents",
            _ => "Apply this hunk",
        };
        let split = if hunk.parts.is_empty() { "" } else { "s," };
        format!("({}/{}) {action} [y,n,q,a,d,j,k,{split}?]?", self.current + 1, self.hunks.len())
    }

    /// Returns false for a key that means nothing here.
    pub fn answer(&mut self, key: char) -> bool {
        let Some(path) = self.current().map(|hunk| hunk.file.path.clone()) else { return false };
        let later = &mut self.hunks[self.current..];
        match key.to_ascii_lowercase() {
            key @ ('y' | 'n') => later[0].1 = Some(key == 'y'),
            key @ ('a' | 'd') => {
                later[0].1 = Some(key == 'a');
                for (_, decision) in later.iter_mut().filter(|(hunk, _)| hunk.file.path == path) {
                    decision.get_or_insert(key == 'a');
                }
            }
            'q' => {
                self.current = self.hunks.len();
                return true;
            }
            'j' => {}
            'k' => {
                self.current = self.current.saturating_sub(1);
                return true;
            }
            's' if !later[0].0.parts.is_empty() => {
                let parts = std::mem::take(&mut later[0].0.parts).into_iter();
                self.hunks.splice(self.current..=self.current, parts.map(|part| (part, None)));
                return true;
            }
            _ => return false,
        }
        self.go_to_undecided();
        true
    }

    fn go_to_undecided(&mut self) {
        let count = self.hunks.len();
        let mut order = (self.current + 1..count).chain(0..=self.current);
        self.current = order.find(|&n| self.hunks[n].1.is_none()).unwrap_or(count);
    }

    /// The ids of the hunks to apply.
    pub fn chosen(self) -> Vec<String> {
        let chosen = self.hunks.into_iter().filter(|(_, decision)| *decision == Some(true));
        chosen.flat_map(|(hunk, _)| hunk.ids).collect()
    }
}

#[cfg(test)]
mod tests {
    use ckpt_api::FileChange;

    use super::*;

    /// A hunk of the file that its first id starts with.
    fn hunk(ids: &[&str]) -> Hunk {
        let path = (&ids[0][..1]).into();
        Hunk {
            ids: ids.iter().map(|id| id.to_string()).collect(),
            file: FileChange { path, status: ChangeStatus::Modified, directory: false, from: None },
            patch: String::new(),
            parts: ids.chunks(1).filter(|_| ids.len() > 1).map(hunk).collect(),
        }
    }

    #[test]
    fn the_keys_are_those_of_git() {
        let cases = [
            ("yny", "a1 a2 b1"),
            ("snyny", "a2 b1"),
            ("an", "a1 a2 a3"),
            ("dy", "b1"),
            ("nyq", "a3"),
            ("jnyy", "a1 a2 b1"),
            ("yknnn", ""),
            ("x?nsnY", "b1"),
        ];
        for (keys, expected) in cases {
            let mut picker =
                HunkPicker::new(vec![hunk(&["a1", "a2"]), hunk(&["a3"]), hunk(&["b1"])]);
            keys.chars().for_each(|key| _ = picker.answer(key));
            assert!(picker.current().is_none(), "{keys}");
            assert_eq!(picker.chosen().join(" "), expected, "{keys}");
        }
    }
}
