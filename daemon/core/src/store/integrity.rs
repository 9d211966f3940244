//! What SQLite can say of the database's health.

use std::collections::HashMap;

use super::Store;
use super::encoding::base_sql;
use crate::error::Result;
use crate::model::ObjectId;

impl Store {
    /// The first few faults. `deep` also compares each index with its table.
    pub fn faults(&self, deep: bool) -> Result<Vec<String>> {
        let checks = [
            if deep { "PRAGMA integrity_check(10)" } else { "PRAGMA quick_check(10)" },
            r#"SELECT DISTINCT 'a row of ' || "table" || ' belongs to no row of ' || parent
               FROM pragma_foreign_key_check"#,
            "SELECT 'the description of checkpoint ' || id || ' cannot be read'
             FROM checkpoints WHERE NOT json_valid(details) LIMIT 10",
        ];
        let mut faults = Vec::new();
        for sql in checks {
            let found = self.read(async |db| {
                // Its cache may hold pages that have since gone bad on disk.
                sqlx::query("PRAGMA shrink_memory").execute(&mut *db).await?;
                sqlx::query_scalar::<_, String>(sql).fetch_all(db).await
            });
            match found {
                Ok(rows) => {
                    let lines = rows.iter().flat_map(|row| row.lines());
                    let is_fault =
                        |line: &&str| *line != "ok" && !line.starts_with("*** in database");
                    faults.extend(lines.filter(is_fault).map(String::from));
                }
                Err(error) if error.is_damaged() => return Ok(vec![error.to_string()]),
                Err(error) => return Err(error),
            }
        }
        Ok(faults)
    }

    /// Every stored object, with its base if it is a delta.
    pub(crate) fn objects_with_bases(&self) -> Result<HashMap<ObjectId, Option<ObjectId>>> {
        let sql = concat!("SELECT hash, ", base_sql!(), " FROM objects WHERE length(hash) = 32");
        self.read(async |db| sqlx::query_as(sql).fetch_all(db).await).map(HashMap::from_iter)
    }
}
