//! The binary search: which checkpoint to test next.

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
    /// Reads an exit code as `git bisect run` does. `None` stops the search.
    pub fn of(exit_code: Option<i32>) -> Option<Self> {
        match exit_code? {
            0 => Some(Self::Good),
            125 => Some(Self::Skip),
            1..=127 => Some(Self::Bad),
            _ => None,
        }
    }
}

/// A search over states numbered from 0. The first is known to be good, and the last to be bad.
pub struct Search {
    good: usize,
    bad: usize,
    skipped: BTreeSet<usize>,
}

impl Search {
    pub fn new(states: usize) -> Self {
        Self { good: 0, bad: states.saturating_sub(1), skipped: BTreeSet::new() }
    }

    /// The middle of the longest run of untested states. This keeps away from skipped states, whose
    /// neighbours often cannot be tested either.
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
            Verdict::Skip => {
                self.skipped.insert(state);
            }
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
    fn it_finds_every_culprit_in_few_runs_and_reports_skipped_suspects() {
        let search = |culprit: usize, untestable: RangeInclusive<usize>| {
            let mut search = Search::new(41);
            let mut runs = 0;
            while let Some(n) = search.next() {
                let verdict = if n < culprit { Verdict::Good } else { Verdict::Bad };
                search.record(n, if untestable.contains(&n) { Verdict::Skip } else { verdict });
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
