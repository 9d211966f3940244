//! Works out which saved packs some commits need, and what no pack holds.

use std::collections::{BTreeSet, HashMap};

use crate::error::Result;
use crate::model::{GitRepoKey, ObjectId, PackBase};
use crate::store::{GcGuard, Holder, Pack, PackId};

/// The saved packs of one git repo.
pub(crate) struct PackGraph {
    packs: HashMap<PackId, Pack>,
    /// Where each base of a pack is, and each tip that was asked for.
    holders: HashMap<String, Holder>,
}

/// What it takes to have some commits with all their history. It may name too much, since the
/// commits of one pack need not all have the same ancestors.
#[derive(Default)]
pub(crate) struct Needs {
    pub packs: BTreeSet<PackId>,
    /// The commits that no pack holds.
    pub missing: BTreeSet<String>,
    /// Those among them that were purged.
    pub purged: BTreeSet<String>,
    /// The parents of purged commits. They may be reachable only through those.
    pub below_purged: BTreeSet<String>,
    /// The bases that no pack holds, also those that a shallow clone did without.
    pub open_bases: Vec<PackBase>,
}

impl PackGraph {
    /// It can then answer for any of `tips`.
    pub fn load<'a>(
        guard: &GcGuard<'_>,
        key: GitRepoKey,
        tips: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let packs = guard.packs(Some(key))?;
        let mut ids: BTreeSet<&str> = tips.into_iter().collect();
        ids.extend(packs.iter().flat_map(|pack| &pack.bases).map(|base| base.id.as_str()));
        let mut holders = guard.find_commits(key, ids)?;
        holders.retain(|_, holder| !holder.data.is_some_and(|data| guard.is_damaged(data)));
        Ok(Self { packs: packs.into_iter().map(|pack| (pack.id, pack)).collect(), holders })
    }

    pub fn bases(&self) -> impl Iterator<Item = &str> {
        self.packs.values().flat_map(|pack| &pack.bases).map(|base| base.id.as_str())
    }

    /// The search ends at the commits that are in `present`.
    pub fn needs<'a>(
        &self,
        tips: impl IntoIterator<Item = &'a str>,
        present: &BTreeSet<String>,
    ) -> Needs {
        let mut needs = Needs::default();
        let mut pending: Vec<(&str, Option<&PackBase>)> =
            tips.into_iter().map(|id| (id, None)).collect();
        while let Some((id, base)) = pending.pop() {
            if present.contains(id) {
                continue;
            }
            let pack = self.holders.get(id).and_then(|holder| self.packs.get(&holder.pack));
            if let Some(pack) = pack
                && needs.packs.insert(pack.id)
            {
                let bases = pack.bases.iter();
                if pack.data.is_some() {
                    pending.extend(bases.map(|base| (base.id.as_str(), Some(base))));
                } else {
                    needs.below_purged.extend(bases.clone().map(|base| base.id.clone()));
                    pending.extend(bases.map(|base| (base.id.as_str(), None)));
                }
            }
            if pack.is_some_and(|pack| pack.data.is_some()) {
                continue;
            }
            needs.open_bases.extend(base.cloned());
            if !base.is_some_and(|base| base.is_optional) {
                needs.missing.insert(id.into());
                needs.purged.extend(pack.map(|_| id.into()));
            }
        }
        needs
    }

    /// The stored pack files.
    pub fn data_of(&self, needs: &Needs) -> Vec<ObjectId> {
        needs.packs.iter().filter_map(|id| self.packs.get(id)?.data).collect()
    }
}
