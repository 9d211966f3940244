//! Numbers the events of the stream, and keeps the recent ones for readers that reconnect.

use std::collections::VecDeque;
use std::sync::Arc;

use ckpt_api::{RepoRef, StreamEvent};
use parking_lot::Mutex;
use tokio::sync::broadcast;

/// How far a reader may fall behind, or how much it may have missed, before it must list anew.
const BACKLOG: usize = 256;

pub struct Published {
    pub id: u64,
    /// None if it concerns every repo.
    pub repo: Option<RepoRef>,
    pub event: StreamEvent,
}

pub struct EventLog {
    sender: broadcast::Sender<Arc<Published>>,
    recent: Mutex<Recent>,
}

struct Recent {
    last_id: u64,
    events: VecDeque<Arc<Published>>,
}

pub struct Subscription {
    /// What the reader has missed.
    pub missed: Vec<Arc<Published>>,
    pub live: broadcast::Receiver<Arc<Published>>,
}

impl Default for EventLog {
    fn default() -> Self {
        // Ids start from the time, so that one from an earlier daemon is never taken for a recent one.
        let last_id = chrono::Utc::now().timestamp_micros().unsigned_abs();
        let recent = Recent { last_id, events: VecDeque::new() };
        Self { sender: broadcast::channel(BACKLOG).0, recent: Mutex::new(recent) }
    }
}

impl EventLog {
    pub fn publish(&self, repo: Option<RepoRef>, event: StreamEvent) {
        let mut recent = self.recent.lock();
        // History has been rewritten, and earlier events may hold what was purged.
        if event == StreamEvent::Lagged {
            recent.events.clear();
        }
        if recent.events.len() == BACKLOG {
            recent.events.pop_front();
        }
        recent.last_id += 1;
        let published = Arc::new(Published { id: recent.last_id, repo, event });
        recent.events.push_back(published.clone());
        let _ = self.sender.send(published);
    }

    /// `last_seen` is the id of the last event that the reader got, if it has been here before.
    pub fn subscribe(&self, last_seen: Option<u64>) -> Subscription {
        let recent = self.recent.lock();
        let known = recent.last_id - recent.events.len() as u64..=recent.last_id;
        let missed = match last_seen {
            None => Vec::new(),
            Some(seen) if known.contains(&seen) => {
                recent.events.iter().filter(|event| event.id > seen).cloned().collect()
            }
            Some(_) => {
                vec![Arc::new(Published {
                    id: recent.last_id,
                    repo: None,
                    event: StreamEvent::Lagged,
                })]
            }
        };
        Subscription { missed, live: self.sender.subscribe() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_what_it_has_missed_or_is_told_to_list_anew() {
        let log = EventLog::default();
        let start = log.recent.lock().last_id;
        let missed = |seen| log.subscribe(Some(seen)).missed;
        let is_lagged = |seen| missed(seen)[0].event == StreamEvent::Lagged;
        for _ in 0..=BACKLOG {
            log.publish(None, StreamEvent::TestRun { passed: true });
        }
        assert_eq!(missed(start + 1).len(), BACKLOG);
        assert!(missed(start + 1 + BACKLOG as u64).is_empty());
        assert!(is_lagged(start) && is_lagged(u64::MAX));
        log.publish(None, StreamEvent::Lagged);
        assert!(is_lagged(start + 5));
    }
}
