//! Notes as rows of a table.

use ckpt_api::StoredNote;
use ckpt_api::text::escape;

use super::table::{self, Row};
use super::{DIM, Out, PLAIN, YELLOW, first_line, short, time};

pub fn rows(notes: &[StoredNote], out: &Out) -> Vec<Row> {
    let row = |stored: &StoredNote| -> Row {
        let checkpoint = &stored.checkpoint;
        let session = escape(short(checkpoint.session.as_deref().unwrap_or("-")));
        vec![
            (YELLOW, short(&checkpoint.id).into()),
            (PLAIN, time::ago(checkpoint.created_at)),
            (DIM, if stored.derived { "derived" } else { "written" }.into()),
            (DIM, session),
        ]
    };
    let mut rows: Vec<Row> = notes.iter().map(row).collect();
    let room = table::room_after(out, &rows).map_or(200, |room| room.saturating_sub(4));
    for (row, StoredNote { note, .. }) in rows.iter_mut().zip(notes) {
        let mut task = first_line(note.title());
        if let Some(status) = &note.status {
            task += &format!(" ({})", first_line(status));
        }
        row.push((PLAIN, table::cut(&task, room)));
    }
    rows
}
