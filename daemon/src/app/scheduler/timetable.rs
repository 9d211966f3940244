//! Decides which repo runs next. It reads no clock and starts no thread.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const MAX_RUNNING: usize = 3;
/// A repo that has run for this long no longer counts as running, so that it holds up no other.
const SLOW: Duration = Duration::from_millis(500);
/// A request often follows an event at once, and should not have to wait for the repo's lock.
const WAKE_DELAY: Duration = Duration::from_millis(25);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);

pub struct Timetable<K>(HashMap<K, Entry>);

struct Entry {
    /// While it runs, this is set only if it has been woken meanwhile.
    due: Option<Instant>,
    running_since: Option<Instant>,
    /// The pause after its last run, if that failed. Waking it does not shorten the pause.
    retry: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next<K> {
    /// It now counts as running, until [`Timetable::finish`].
    Run(K),
    SleepUntil(Instant),
    Sleep,
}

impl<K> Default for Timetable<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash> Timetable<K> {
    pub fn add(&mut self, key: K, now: Instant) {
        self.0.insert(key, Entry { due: Some(now), running_since: None, retry: None });
    }

    pub fn wake(&mut self, key: &K, now: Instant) {
        let Some(entry) = self.0.get_mut(key) else { return };
        if entry.retry.is_none() || entry.running_since.is_some() {
            entry.due = entry.due.into_iter().chain([now + WAKE_DELAY]).min();
        }
    }

    /// `due` is when it wants to run again, or None if it has failed.
    pub fn finish(&mut self, key: &K, due: Option<Instant>, now: Instant) {
        let Some(entry) = self.0.get_mut(key) else { return };
        entry.running_since = None;
        if due.is_some() {
            entry.due = entry.due.into_iter().chain(due).min();
            entry.retry = None;
        } else {
            let pause = entry.retry.map_or(FIRST_RETRY, |last| MAX_RETRY.min(last * 2));
            entry.due = Some(now + pause);
            entry.retry = Some(pause);
        }
    }

    pub fn next(&mut self, now: Instant) -> Next<K> {
        let slow_at = self.0.values().filter_map(|entry| Some(entry.running_since? + SLOW));
        let counted_until: Vec<Instant> = slow_at.filter(|&at| at > now).collect();
        let waiting = self.0.iter_mut().filter(|(_, entry)| entry.running_since.is_none());
        let Some((key, entry)) = waiting.min_by_key(|(_, entry)| entry.due) else {
            return Next::Sleep;
        };
        let has_no_room = counted_until.len() >= MAX_RUNNING;
        let room_at = counted_until.into_iter().min().filter(|_| has_no_room);
        match entry.due.max(room_at) {
            Some(time) if time > now => Next::SleepUntil(time),
            _ => {
                entry.due = None;
                entry.running_since = Some(now);
                Next::Run(key.clone())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn stuck_repos_delay_the_others_only_briefly() {
        let now = Instant::now();
        let mut timetable = Timetable::default();
        for stuck in 0..MAX_RUNNING {
            timetable.add(stuck, now);
            assert_eq!(timetable.next(now), Next::Run(stuck));
        }
        timetable.add(99, now);
        assert_eq!(timetable.next(now), Next::SleepUntil(now + SLOW));
        assert_eq!(timetable.next(now + SLOW), Next::Run(99));
    }

    #[test]
    fn a_wake_during_a_run_is_not_lost_and_starts_no_second_run() {
        let now = Instant::now();
        let mut timetable = Timetable::default();
        timetable.add("a", now);
        assert_eq!(timetable.next(now), Next::Run("a"));
        timetable.wake(&"a", now);
        assert_eq!(timetable.next(now + HOUR), Next::Sleep);
        timetable.finish(&"a", Some(now + HOUR), now);
        assert_eq!(timetable.next(now), Next::SleepUntil(now + WAKE_DELAY));
    }

    #[test]
    fn events_do_not_hurry_the_retries_of_a_failing_repo() {
        let mut now = Instant::now();
        let mut timetable = Timetable::default();
        timetable.add("a", now);
        for pause in [1, 2, 4].map(Duration::from_secs) {
            assert_eq!(timetable.next(now), Next::Run("a"));
            timetable.finish(&"a", None, now);
            timetable.wake(&"a", now);
            assert_eq!(timetable.next(now), Next::SleepUntil(now + pause));
            now += pause;
        }
    }
}
