//! The free text that a repo holds in memory, and would write back to the store after a purge.

use super::Work;

impl Work<'_> {
    /// Passes each such text to `edit`.
    pub fn edit_text_in_memory(&mut self, mut edit: impl FnMut(&mut String)) {
        for open in self.state.sessions.0.values_mut() {
            let state = &mut open.row.state;
            state.first_prompt.iter_mut().for_each(&mut edit);
            state.last_prompt.iter_mut().for_each(&mut edit);
            state.last_reply.iter_mut().for_each(&mut edit);
            state.files_changed.iter_mut().for_each(&mut edit);
            state.unsaved_buffers.iter_mut().for_each(&mut edit);
            for todo in &mut state.todos {
                edit(&mut todo.text);
            }
            for call in &mut open.calls {
                call.label.description.iter_mut().for_each(&mut edit);
                call.label.prompt.iter_mut().for_each(&mut edit);
                call.label.command.iter_mut().for_each(&mut edit);
            }
        }
    }
}
