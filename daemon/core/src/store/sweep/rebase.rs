//! After a purge, frees the objects that stay only because deltas are based on them. They may hold
//! the purged bytes.

use std::collections::{HashMap, HashSet};

use crate::cancellation::Cancellation;
use crate::error::Result;
use crate::model::ObjectId;
use crate::store::Store;
use crate::store::batch::BULK_ZSTD_LEVEL;
use crate::store::encoding::{Base, Encoded, base_sql};

const ROWS_PER_WRITE: usize = 48;

/// Gives each delta that is based on one of `unneeded` another base, or stores it whole.
///
/// The versions that shared a whole copy go on sharing one, so that the store does not grow.
pub fn rebase_away_from(
    store: &Store,
    unneeded: &HashSet<ObjectId>,
    cancellation: &Cancellation,
) -> Result<()> {
    let sql = concat!(
        "SELECT hash, ",
        base_sql!(),
        " AS base FROM objects WHERE base IS NOT NULL ORDER BY rowid"
    );
    let deltas: Vec<(ObjectId, ObjectId)> =
        store.read(async |db| sqlx::query_as(sql).fetch_all(db).await)?;
    let bases: HashMap<ObjectId, ObjectId> = deltas.iter().copied().collect();
    let mut by_whole_copy: HashMap<ObjectId, Vec<ObjectId>> = HashMap::new();
    for (id, base) in deltas {
        // Also one that is unneeded itself, since a save may come to need it before it is deleted.
        if unneeded.contains(&base) {
            // The limit ends a loop, which only damage can make.
            let chain = std::iter::successors(Some(base), |id| bases.get(id).copied()).take(8);
            by_whole_copy.entry(chain.last().unwrap_or(base)).or_default().push(id);
        }
    }

    let mut rewritten = Vec::new();
    for (whole_copy, versions) in by_whole_copy {
        let mut base = None;
        if !unneeded.contains(&whole_copy) {
            let content = store.rows(&[whole_copy])?.verified(whole_copy);
            base = content.map(|content| Base { id: whole_copy, content, generation: 0 });
        }
        for id in versions {
            cancellation.check()?;
            let rows = store.rows(&[id])?;
            // One that cannot be read is lost already.
            let Some((content, old)) = rows.verified(id).zip(rows.0.get(&id)) else { continue };
            if let Some(base) = &mut base {
                base.generation = old.generation();
            }
            let row = Encoded::smallest(content.clone(), base.as_ref(), BULK_ZSTD_LEVEL);
            if row.base().is_none() && !unneeded.contains(&id) {
                base = Some(Base { id, content, generation: 0 });
            }
            rewritten.push((id, row));
            if rewritten.len() == ROWS_PER_WRITE {
                write(store, std::mem::take(&mut rewritten))?;
            }
        }
    }
    write(store, rewritten)
}

fn write(store: &Store, rows: Vec<(ObjectId, Encoded)>) -> Result<()> {
    store.write_unsynced(async |db| {
        for (id, Encoded { encoding, data }) in rows {
            let sql = "UPDATE objects SET encoding = ?, data = ? WHERE hash = ?";
            sqlx::query(sql).bind(encoding as i32).bind(data).bind(id).execute(&mut *db).await?;
        }
        Ok(())
    })
}
