//! Lets a job that spans many requests keep part of a repo to itself.

use std::sync::{Arc, Weak};

use ckpt_api::is_alive;
use ckpt_core::model::Order;
use ckpt_core::store::Store;
use parking_lot::Mutex;

use super::repo::Repo;

#[derive(Clone, Copy)]
pub struct Reservation {
    /// The client process that runs the job.
    pub pid: u32,
    /// No checkpoint from this one on may be deleted or rewritten.
    pub from: Order,
    /// Whether the job puts older states into the work tree. Such a reservation outlives its
    /// process, since the work tree has still to be put back.
    pub has_work_tree: bool,
}

type Reservations = Mutex<Vec<Weak<Reservation>>>;

/// The reservation lasts until the result is dropped.
pub fn reserve(repo: &Repo, reservation: Reservation) -> Arc<Reservation> {
    let reservation = Arc::new(reservation);
    let all = repo.shared_state::<Reservations>();
    let mut all = all.lock();
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(&reservation));
    reservation
}

/// The oldest checkpoint that is reserved.
pub fn reserved_from(repo: &Repo) -> Option<Order> {
    let in_force = all(repo).into_iter().filter(|one| one.has_work_tree || is_alive(one.pid));
    in_force.map(|one| one.from).min()
}

/// The process that has reserved the work tree.
pub fn work_tree_holder(repo: &Repo) -> Option<u32> {
    all(repo).into_iter().find(|one| one.has_work_tree).map(|one| one.pid)
}

/// Whether the work tree has an older state, from a bisect that is under way or that a crash ended.
pub fn has_unfinished_bisect(store: &Store, repo: &Repo) -> bool {
    matches!(store.unfinished_restore(&repo.id), Ok(Some(journal)) if journal.is_bisect)
}

fn all(repo: &Repo) -> Vec<Reservation> {
    let all = repo.shared_state::<Reservations>();
    all.lock().iter().filter_map(Weak::upgrade).map(|one| *one).collect()
}
