//! Which state to try next.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
    Skip,
}

impl Verdict {
    /// Git's convention. None stops the search.
    pub fn of(exit_code: Option<i32>) -> Option<Self> {
        match exit_code? {
            0 => Some(Self::Good),
            125 => Some(Self::Skip),
            1..=127 => Some(Self::Bad),
            _ => None,
        }
    }
}

/// Over states numbered from 0, of which the first is good and the last bad.
pub struct Search {
    good: usize,
    bad: usize,
    skipped: BTreeSet<usize>,
}

impl Search {
    pub fn new(states: usize) -> Self {
        Self { good: 0, bad: states.saturating_sub(1), skipped: BTreeSet::new() }
    }

    /// The middle of the longest run of untried states. States that cannot be tested come in
    /// runs, so a neighbour of one is a poor choice.
    pub fn next(&self) -> Option<usize> {
        let known: Vec<usize> = [self.good]
            .into_iter()
            .chain(self.skipped.range(self.good..self.bad).copied())
            .chain([self.bad])
            .collect();
        let widest = known.array_windows().max_by_key(|[from, to]| to - from);
        widest.filter(|[from, to]| to - from > 1).map(|[from, to]| from.midpoint(*to))
    }

    pub fn record(&mut self, state: usize, verdict: Verdict) {
        match verdict {
            Verdict::Good => self.good = state,
            Verdict::Bad => self.bad = state,
            Verdict::Skip => drop(self.skipped.insert(state)),
        }
    }

    /// The states that may be the first bad one.
    pub fn suspects(&self) -> RangeInclusive<usize> {
        self.good + 1..=self.bad
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_every_culprit_in_few_runs_and_owns_up_to_skips() {
        let search = |culprit: usize, untestable: RangeInclusive<usize>| {
            let (mut search, mut runs) = (Search::new(41), 0);
            while let Some(n) = search.next() {
                search.record(
                    n,
                    if untestable.contains(&n) {
                        Verdict::Skip
                    } else if n < culprit {
                        Verdict::Good
                    } else {
                        Verdict::Bad
                    },
                );
                runs += 1;
            }
            (search.suspects(), runs)
        };
        for culprit in 1..=40 {
            let (suspects, runs) = search(culprit, 0..=0);
            assert!(suspects == (culprit..=culprit) && runs <= 6);
        }
        assert_eq!((search(30, 15..=25).0, search(20, 19..=21).0), (30..=30, 19..=22));
    }
}
