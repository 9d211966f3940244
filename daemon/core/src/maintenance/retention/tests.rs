use super::*;
use crate::model::{Details, ObjectId, Record, RepoId, Snapshot};

const DAY: i64 = 24 * 60;
const YEAR: i64 = 365 * DAY;

/// Takes each checkpoint's kind and how many minutes ago it was made, newest first. Each has other files.
fn history(entries: impl IntoIterator<Item = (Kind, i64)>) -> Vec<Record> {
    let record = |(n, (kind, minutes)): (usize, (Kind, i64))| {
        let id = ObjectId::of(&n.to_le_bytes());
        Record {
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
            needed_by_session: false,
            machine: None,
            snapshot: Snapshot { tree: id, context: id, git: None, refs: None },
            details: Details::default(),
        }
    };
    entries.into_iter().enumerate().map(record).collect()
}

fn autos(minutes: impl IntoIterator<Item = i64>) -> Vec<Record> {
    history(minutes.into_iter().map(|minutes| (Kind::Auto, minutes)))
}

fn repo(policy: &Retention) -> RetentionInput<'_> {
    RetentionInput {
        now: DateTime::UNIX_EPOCH,
        policy,
        needed_by_undo: &[],

        in_use: &[],
        bisecting_from: None,
        missing_since: None,
        config_is_broken: false,
    }
}

fn plan(records: &[Record], input: &RetentionInput<'_>) -> Vec<Fate> {
    let outlines: Vec<_> = records.iter().map(|record| Arc::new(record.clone().into())).collect();
    super::plan(&outlines, input)
}

fn kept(fates: &[Fate]) -> Vec<usize> {
    (0..fates.len()).filter(|&n| fates[n].keeps()).collect()
}

#[test]
fn age_spares_only_the_protected() {
    use Fate::*;
    use Kind::*;
    let old =
        [Auto; 5].into_iter().chain([Manual, Kind::Verified, PreRestoreSafety, PreRestoreSafety]);
    let recent = [(PreRestoreSafety, 1), (PreRestoreSafety, 2)];
    let mut records = history(recent.into_iter().chain(old.map(|kind| (kind, YEAR))));
    records[3].pinned = true;
    records[4].before_mass_deletion = true;
    records[5].before_mass_deletion = true;
    let (policy, undo) = (Retention::default(), [records[9].id.clone()]);
    assert_eq!(
        plan(&records, &RetentionInput { needed_by_undo: &undo, ..repo(&policy) }),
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

    let missing_for = |days| RetentionInput {
        missing_since: Some(DateTime::UNIX_EPOCH - TimeDelta::days(days)),
        ..repo(&policy)
    };
    assert!(plan(&records, &missing_for(29)).iter().all(|&fate| fate == RootMissing));
    assert!(plan(&records, &missing_for(31)).contains(&TooOld));
}

#[test]
fn age_counts_from_when_the_files_were_replaced() {
    let mut records = autos([1, YEAR, YEAR + 1, YEAR + 2]);
    records[2].snapshot = records[1].snapshot;
    assert_eq!(kept(&plan(&records, &repo(&Retention::default()))), [0, 1, 2]);
}

#[test]
fn a_growing_log_does_not_replace_the_work_beside_it() {
    let mut records = autos([1, 2, 20 * DAY, 21 * DAY, 30 * DAY, 31 * DAY]);
    for record in &mut records[1..4] {
        record.details.step.only_busy_files = true;
    }
    assert_eq!(kept(&plan(&records, &repo(&Retention::default()))), [0, 1, 2, 4]);
}

#[test]
fn each_kind_is_counted_by_itself() {
    use Fate::*;
    use Kind::*;
    let kinds =
        [PreDeploy, Manual, Manual, Manual, Auto, PreDeploy, PreDeploy, PreCompact, PreCompact];
    let records = history(kinds.map(|kind| (kind, 1)));
    let mut policy = Retention::default();
    policy.max_checkpoints = 2;
    let others = [NewestOfKind, WithinLimits, TooMany, NewestOfKind, WithinLimits];
    let fates = plan(&records, &repo(&policy));
    assert_eq!(fates, [&[NewestOfKind, Named, Named, Named][..], &others].concat());
    policy.keep_named = false;
    let fates = plan(&records, &repo(&policy));
    assert_eq!(fates, [&[NewestOfKind, NewestOfKind, WithinLimits, TooMany][..], &others].concat());
}

#[test]
fn thinning_keeps_the_whole_span_and_leaves_old_autos_sparse() {
    let mut policy = Retention::default();
    policy.max_auto = 100;
    let kept = kept(&plan(&autos(0..5000), &repo(&policy)));
    assert_eq!((kept.len(), &kept[..5], kept[99]), (100, &[0, 1, 2, 3, 4][..], 4999));
    assert!(kept.windows(2).all(|pair| pair[1] - pair[0] <= 1 + pair[0] / 5), "{kept:?}");
}

#[test]
fn thinning_keeps_a_state_that_lasted_long_and_was_just_replaced() {
    let mut policy = Retention::default();
    policy.max_auto = 8;
    let records = autos((0..100).chain(3 * DAY..3 * DAY + 100));
    assert!(kept(&plan(&records, &repo(&policy))).contains(&100));
}

#[test]
fn thinning_takes_what_only_a_log_caused_first() {
    let mut policy = Retention::default();
    policy.max_auto = 4;
    let mut records = autos(0..100);
    for (n, record) in records.iter_mut().enumerate() {
        record.details.step.only_busy_files = ![50, 51, 52].contains(&n);
    }
    assert_eq!(kept(&plan(&records, &repo(&policy))), [0, 50, 51, 52]);
}

#[test]
fn what_a_session_needs_is_not_thinned_or_counted_until_it_is_too_old() {
    let mut policy = Retention::default();
    policy.max_auto = 2;
    let mut records = autos([0, 1, 2, 3, 4, YEAR, YEAR]);
    for n in [1, 3, 6] {
        records[n].needed_by_session = true;
    }
    let fates = plan(&records, &repo(&policy));
    assert_eq!(kept(&fates), [0, 1, 3, 5]);
}
