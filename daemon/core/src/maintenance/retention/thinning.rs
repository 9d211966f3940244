//! Thins out `auto` checkpoints until `max_auto` are left.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;
use ckpt_api::{Fate, Kind};

use super::age::adds_no_work;
use crate::model::Outline;

/// The checkpoint of least worth is dropped first. The fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    adds_work: bool,
    /// It is just before or just after a git command that dropped commits. The one before may be
    /// the last that names them, and the one after records that this is so.
    is_beside_dropped_commits: bool,
    /// The bits of a positive float, which sort as the float does.
    gap_for_its_age: u64,
    index: Reverse<usize>,
}

/// Drops autos one by one, each time the one that leaves the smallest gap for its age, so that
/// gaps grow with age. Those that a session needs are neither dropped nor counted.
pub fn thin(newest_first: &[Arc<Outline>], ages: &[TimeDelta], fates: &mut [Fate], max_auto: u64) {
    let is_counted = |n: &usize| {
        newest_first[*n].kind == Kind::Auto
            && fates[*n].keeps()
            && fates[*n] != Fate::NeededBySession
    };
    let mut autos: BTreeSet<usize> = (0..fates.len()).filter(is_counted).collect();
    let Some(&newest) = autos.first() else { return };
    let neighbours = |autos: &BTreeSet<usize>, n| {
        [autos.range(..n).next_back().copied(), autos.range(n + 1..).next().copied()]
    };
    // Ages count from the newest replacement, so that a pause does not make all look equally old.
    let least_age = autos.range(newest + 1..).next().map_or(TimeDelta::zero(), |&n| ages[n]);
    let worth = |autos: &BTreeSet<usize>, n: usize| {
        let gap_for_its_age = match neighbours(autos, n) {
            [Some(newer), Some(older)] => {
                let gap = newest_first[newer].created_at - newest_first[older].created_at;
                let age = ages[n] - least_age;
                gap.num_milliseconds().max(0) as f64 / (age.num_milliseconds().max(0) + 1) as f64
            }
            // The oldest has no gap to measure, and goes last.
            _ => f64::INFINITY,
        };
        Worth {
            adds_work: !adds_no_work(&newest_first[n]),
            is_beside_dropped_commits: newest_first[n.saturating_sub(1)..=n]
                .iter()
                .any(|record| record.drops_commits),
            gap_for_its_age: gap_for_its_age.to_bits(),
            index: Reverse(n),
        }
    };

    let droppable = autos.iter().filter(|&&n| fates[n] == Fate::WithinLimits);
    let mut queue: BTreeSet<Worth> = droppable.map(|&n| worth(&autos, n)).collect();
    while autos.len() as u64 > max_auto
        && let Some(Worth { index: Reverse(dropped), .. }) = queue.pop_first()
    {
        // The gaps of its neighbours grow, so they get new places in the queue.
        let mut requeued = Vec::new();
        for n in neighbours(&autos, dropped).into_iter().flatten() {
            if queue.remove(&worth(&autos, n)) {
                requeued.push(n);
            }
        }
        autos.remove(&dropped);
        fates[dropped] = Fate::Thinned;
        queue.extend(requeued.into_iter().map(|n| worth(&autos, n)));
    }
}
