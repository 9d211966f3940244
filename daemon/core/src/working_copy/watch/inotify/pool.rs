//! Shares a few inotify instances among all repos. A user has only 128, for all programs.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::instance::Instance;

const MAX_ORDINARY_INSTANCES: usize = 3;

struct Pool {
    ordinary: Vec<Arc<Instance>>,
    /// For the repos that have flooded a queue. If a queue overflows, all its repos must walk.
    for_floods: Option<Arc<Instance>>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { ordinary: Vec::new(), for_floods: None });

/// Picks an instance for a repo, which must call [`Instance::leave`] when it is done.
pub fn join(has_flooded: bool) -> io::Result<Arc<Instance>> {
    let mut pool = POOL.lock();
    if has_flooded && pool.for_floods.is_none() {
        pool.for_floods = Instance::start(true).ok();
    }
    let instance = match pool.for_floods.clone().filter(|_| has_flooded) {
        Some(instance) => instance,
        None => pool.least_used()?,
    };
    instance.join();
    Ok(instance)
}

impl Pool {
    fn least_used(&mut self) -> io::Result<Arc<Instance>> {
        let least_used = self.ordinary.iter().min_by_key(|instance| instance.repos()).cloned();
        let is_full = self.ordinary.len() == MAX_ORDINARY_INSTANCES;
        if let Some(instance) = least_used.clone().filter(|it| is_full || it.repos() == 0) {
            return Ok(instance);
        }
        match Instance::start(false) {
            Ok(instance) => {
                self.ordinary.push(instance.clone());
                Ok(instance)
            }
            // Other programs may have taken all that are left.
            Err(cause) => least_used.ok_or(cause),
        }
    }
}
