//! Decides which checkpoints to keep, with a reason for each. Values in, values out.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::config::Retention;
use ckpt_api::{Fate, Kind};

use crate::model::{CheckpointId, Order, Record};

/// What the planner needs to know of a repo, beside its checkpoints.
pub struct Circumstances<'a> {
    pub now: DateTime<Utc>,
    pub policy: &'a Retention,
    pub needed_by_undo: &'a [CheckpointId],
    /// The oldest checkpoint that a bisect under way may need.
    pub bisecting_from: Option<Order>,
    pub missing_since: Option<DateTime<Utc>>,
    pub config_is_broken: bool,
}

/// Applies the per-repo limits, and gives each checkpoint its fate.
pub fn plan(newest_first: &[Record], repo: &Circumstances<'_>) -> Vec<Fate> {
    if repo.config_is_broken {
        return vec![Fate::BrokenConfig; newest_first.len()];
    }
    if repo.missing_since.is_some_and(|since| repo.now - since < TimeDelta::days(30)) {
        return vec![Fate::RootMissing; newest_first.len()];
    }
    let policy = repo.policy;
    let max_age = TimeDelta::from_std(policy.max_age).unwrap_or(TimeDelta::MAX);
    let before_deletion = newest_first.iter().position(|record| record.before_mass_deletion);
    let mut kinds_seen = HashSet::new();
    let mut named = 0;
    let fates = newest_first.iter().enumerate().map(|(n, record)| {
        let age = repo.now - record.created_at;
        let is_newest = kinds_seen.insert(record.kind);
        let exempt = match record.kind {
            Kind::Verified if policy.keep_verified => Some(Fate::Verified),
            Kind::Manual if policy.keep_named => Some(Fate::Named),
            _ => None,
        };
        let counts = exempt.is_none() && record.kind != Kind::Auto;
        named += u64::from(counts);
        match exempt {
            _ if record.pinned => Fate::Pinned,
            Some(fate) => fate,
            _ if is_newest => Fate::NewestOfKind,
            _ if before_deletion == Some(n) => Fate::BeforeMassDeletion,
            _ if repo.needed_by_undo.contains(&record.id) => Fate::NeededByUndo,
            _ if record.kind == Kind::PreRestoreSafety && age < TimeDelta::days(1) => {
                Fate::RecentSafety
            }
            _ if repo.bisecting_from.is_some_and(|from| record.order >= from) => Fate::Bisecting,
            _ if age > max_age => Fate::TooOld,
            _ if counts && named > policy.max_checkpoints => Fate::TooMany,
            _ => Fate::WithinLimits,
        }
    });
    let mut fates: Vec<Fate> = fates.collect();
    thin(newest_first, &mut fates, policy.max_auto);
    fates
}

/// Drops autos one by one, each time the one that leaves the smallest gap for
/// its age. Gaps thus come to grow in step with age.
fn thin(newest_first: &[Record], fates: &mut [Fate], max_auto: u64) {
    let mut autos: BTreeSet<usize> = (0..fates.len())
        .filter(|&n| newest_first[n].kind == Kind::Auto && fates[n].keeps())
        .collect();
    let Some(&newest) = autos.first() else { return };
    let age = |n: usize| {
        (newest_first[newest].created_at - newest_first[n].created_at).num_milliseconds().max(0)
    };
    let neighbours = |autos: &BTreeSet<usize>, n| {
        [autos.range(..n).next_back().copied(), autos.range(n + 1..).next().copied()]
    };
    // Positive floats sort as their bits do. The oldest has no gap to measure, and goes last.
    let cost = |autos: &BTreeSet<usize>, n: usize| match neighbours(autos, n) {
        [Some(newer), Some(older)] => {
            (((age(older) - age(newer)).max(0) as f64 / (age(n) + 1) as f64).to_bits(), Reverse(n))
        }
        _ => (u64::MAX, Reverse(n)),
    };

    let mut queue: BTreeSet<_> = autos
        .iter()
        .filter(|&&n| fates[n] == Fate::WithinLimits)
        .map(|&n| cost(&autos, n))
        .collect();
    while autos.len() as u64 > max_auto
        && let Some((_, Reverse(dropped))) = queue.pop_first()
    {
        let beside: Vec<usize> = neighbours(&autos, dropped)
            .into_iter()
            .flatten()
            .filter(|&n| queue.remove(&cost(&autos, n)))
            .collect();
        autos.remove(&dropped);
        fates[dropped] = Fate::Thinned;
        queue.extend(beside.into_iter().map(|n| cost(&autos, n)));
    }
}

/// Sorts by this to put first what the size cap should spare longest.
pub fn worth(record: &Record) -> impl Ord + use<> {
    (record.kind == Kind::Auto, Reverse(record.order))
}

/// How many checkpoints fit under the cap, given what each adds to those before it.
/// A tenth is left free, or each new checkpoint would set off another prune.
pub fn how_many_fit(base: u64, each: &[u64], cap: u64) -> usize {
    if base + each.iter().sum::<u64>() <= cap {
        return each.len();
    }
    let mut room = (cap - cap / 10).saturating_sub(base);
    each.iter()
        .take_while(|&&bytes| room.checked_sub(bytes).inspect(|&left| room = left).is_some())
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Details, ObjectId, Order, RepoId, Snapshot};

    /// Takes each checkpoint's kind and age in minutes, newest first.
    fn history(entries: impl IntoIterator<Item = (Kind, i64)>) -> Vec<Record> {
        let id = ObjectId::of(b"");
        let record = |(n, (kind, minutes)): (usize, (Kind, i64))| Record {
            id: CheckpointId(n.to_string()),
            repo: RepoId("r".into()),
            order: Order { position: -(n as i64), seq: 0 },
            name: String::new(),
            kind,
            created_at: DateTime::UNIX_EPOCH - TimeDelta::minutes(minutes),
            session: None,
            parent: None,
            pinned: false,
            before_mass_deletion: false,
            snapshot: Snapshot { tree: id, context: id, git: None },
            details: Details::default(),
        };
        entries.into_iter().enumerate().map(record).collect()
    }

    fn repo(policy: &Retention) -> Circumstances<'_> {
        Circumstances {
            now: DateTime::UNIX_EPOCH,
            policy,
            needed_by_undo: &[],
            bisecting_from: None,
            missing_since: None,
            config_is_broken: false,
        }
    }

    #[test]
    fn age_spares_only_the_protected() {
        use {Fate::*, Kind::*};
        const YEAR: i64 = 365 * 24 * 60;
        let mut records = history(
            [(PreRestoreSafety, 1), (PreRestoreSafety, 2)].into_iter().chain(
                [
                    Auto,
                    Auto,
                    Auto,
                    Auto,
                    Auto,
                    Manual,
                    Kind::Verified,
                    PreRestoreSafety,
                    PreRestoreSafety,
                ]
                .map(|kind| (kind, YEAR)),
            ),
        );
        records[3].pinned = true;
        records[4].before_mass_deletion = true;
        records[5].before_mass_deletion = true;
        let (policy, undo) = (Retention::default(), [records[9].id.clone()]);
        assert_eq!(
            plan(&records, &Circumstances { needed_by_undo: &undo, ..repo(&policy) }),
            [
                NewestOfKind,
                RecentSafety,
                NewestOfKind,
                Pinned,
                BeforeMassDeletion,
                TooOld,
                TooOld,
                Named,
                Fate::Verified,
                NeededByUndo,
                TooOld
            ]
        );

        let missing_for = |days| Circumstances {
            missing_since: Some(DateTime::UNIX_EPOCH - TimeDelta::days(days)),
            ..repo(&policy)
        };
        assert!(plan(&records, &missing_for(29)).iter().all(|&fate| fate == RootMissing));
        assert!(plan(&records, &missing_for(31)).contains(&TooOld));
    }

    #[test]
    fn exempt_checkpoints_are_not_counted() {
        use {Fate::*, Kind::*};
        let records =
            history([PreDeploy, Manual, Manual, Auto, PreDeploy, PreDeploy].map(|kind| (kind, 1)));
        let mut policy = Retention::default();
        policy.max_checkpoints = 2;
        assert_eq!(
            plan(&records, &repo(&policy)),
            [NewestOfKind, Named, Named, NewestOfKind, WithinLimits, TooMany]
        );
        policy.keep_named = false;
        assert_eq!(
            plan(&records, &repo(&policy)),
            [NewestOfKind, NewestOfKind, TooMany, NewestOfKind, TooMany, TooMany]
        );
    }

    #[test]
    fn thinning_keeps_the_whole_span_and_leaves_old_autos_sparse() {
        let mut policy = Retention::default();
        policy.max_auto = 100;
        let fates = plan(&history((0..5000).map(|minutes| (Kind::Auto, minutes))), &repo(&policy));
        let kept: Vec<usize> = (0..5000).filter(|&n| fates[n].keeps()).collect();
        assert_eq!((kept.len(), &kept[..5], kept[99]), (100, &[0, 1, 2, 3, 4][..], 4999));
        assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 1 + pair[0] / 5), "{kept:?}");
    }

    #[test]
    fn the_cap_cuts_only_when_exceeded_and_then_leaves_room() {
        assert_eq!(how_many_fit(50, &[20, 20, 10], 100), 3);
        assert_eq!(how_many_fit(50, &[20, 20, 10, 1], 100), 2);
        assert_eq!(how_many_fit(200, &[0, 5], 100), 1, "one that costs nothing may stay");
    }
}
