//! Decides which repos lose checkpoints when the store is over `max_store_size`.

use std::cmp::Reverse;

use chrono::TimeDelta;
use ckpt_api::{Fate, Kind};

use crate::model::{Outline, Usage};

/// Every repo keeps the states of its last hour, whatever they take.
const ALWAYS_KEPT: TimeDelta = TimeDelta::hours(1);

pub fn may_evict(fate: Fate, age: TimeDelta) -> bool {
    matches!(fate, Fate::WithinLimits | Fate::NeededBySession) && age > ALWAYS_KEPT
}

/// Sort by this to put first what should be kept longest.
pub fn eviction_rank(record: &Outline, fate: Fate) -> impl Ord + use<> {
    (record.kind == Kind::Auto, fate != Fate::NeededBySession, Reverse(record.order))
}

/// Says how many of its optional checkpoints each repo keeps. None if evicting all that the rules
/// allow would still leave the store over the cap: history would be lost for nothing.
pub fn share_out(repos: &[Usage], cap: u64) -> Option<Vec<usize>> {
    let mut kept: Vec<usize> = repos.iter().map(|repo| repo.optional.len()).collect();
    let mut total: u64 = repos.iter().map(Usage::total).sum();
    if total <= cap {
        return Some(kept);
    }
    // A tenth is left free, or each new checkpoint would set off another prune.
    let target = cap - cap / 10;
    let sharing = repos.iter().filter(|repo| repo.total() > 0).count() as u64;
    let mut over_their_share: Vec<usize> =
        (0..repos.len()).filter(|&n| repos[n].total() > cap / sharing).collect();
    over_their_share.sort_by_key(|&n| Reverse(repos[n].total()));
    for n in over_their_share {
        let least = repos[n].required.max(target / sharing);
        let mut own = repos[n].total();
        while total > target && own > least {
            kept[n] -= 1;
            own -= repos[n].optional[kept[n]];
            total -= repos[n].optional[kept[n]];
        }
    }
    (total <= cap).then_some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(required: u64, optional: &[u64]) -> Usage {
        Usage { required, optional: optional.into() }
    }

    #[test]
    fn it_evicts_only_over_the_cap_and_then_leaves_room() {
        assert_eq!(share_out(&[usage(50, &[20, 20, 10])], 100), Some(vec![3]));
        assert_eq!(share_out(&[usage(50, &[20, 20, 10, 1])], 100), Some(vec![2]));
    }

    #[test]
    fn a_checkpoint_that_costs_nothing_stays() {
        assert_eq!(share_out(&[usage(95, &[0, 10])], 100), Some(vec![1]));
    }

    #[test]
    fn the_largest_repo_gives_way_first_and_one_within_its_share_never() {
        let repos = [usage(10, &[10; 3]), usage(10, &[10; 5]), usage(5, &[5; 3])];
        assert_eq!(share_out(&repos, 100), Some(vec![3, 2, 3]));
        let repos = [usage(10, &[10; 5]), usage(10, &[10; 6]), usage(5, &[5; 3])];
        assert_eq!(share_out(&repos, 100), Some(vec![3, 2, 3]));
    }

    #[test]
    fn nothing_is_evicted_where_that_cannot_reach_the_cap() {
        assert_eq!(share_out(&[usage(200, &[0, 5])], 100), None);
        assert_eq!(share_out(&[usage(90, &[]), usage(5, &[10; 3])], 100), None);
    }
}
