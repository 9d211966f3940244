//! One inotify instance, and the thread that passes its events to the repos that they are for.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use smallvec::SmallVec;

use crate::model::RelPath;
use crate::working_copy::watch::activity::FileEvent;
use crate::working_copy::watch::dirty::Hint;
use crate::working_copy::watch::listener::Listener;

const WATCHED_EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVED_FROM)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::DONT_FOLLOW)
    .union(WatchFlags::ONLYDIR);
/// What an event takes in the queue, without its name.
const EVENT_BYTES: u64 = 16;
/// A queue this long is about a quarter full, with the kernel's default limit.
const FLOOD_BYTES: u64 = 128 << 10;
/// Removing a watch adds an event to the queue, so the queue is read after this many.
const REMOVALS_PER_READ: usize = 512;

pub type WatchId = i32;

/// What a watched directory is to a repo.
#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    Tree(RelPath),
    Git(PathBuf),
}

struct Subscriber {
    listener: Arc<Listener>,
    target: Target,
}

/// An instance has one watch for a directory, however many repos ask for it.
type Subscribers = HashMap<WatchId, SmallVec<[Subscriber; 1]>>;

pub struct Instance {
    fd: OwnedFd,
    /// It stays locked from reading an event until that has been passed on.
    subscribers: Mutex<Subscribers>,
    repos: AtomicUsize,
    removals: AtomicUsize,
    is_for_floods: bool,
}

impl Instance {
    /// The instance and its thread last as long as the process.
    pub fn start(is_for_floods: bool) -> io::Result<Arc<Self>> {
        let instance = Arc::new(Self {
            fd: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            subscribers: Mutex::default(),
            repos: AtomicUsize::new(0),
            removals: AtomicUsize::new(0),
            is_for_floods,
        });
        let for_thread = instance.clone();
        std::thread::Builder::new().name("inotify".into()).spawn(move || {
            loop {
                // A signal may end the wait early, which does no harm.
                let _ = poll(&mut [PollFd::new(&for_thread.fd, PollFlags::IN)], None);
                for_thread.read_pending_events();
            }
        })?;
        Ok(instance)
    }

    pub fn join(&self) {
        self.repos.fetch_add(1, SeqCst);
    }

    pub fn leave(&self) {
        self.repos.fetch_sub(1, SeqCst);
    }

    pub fn repos(&self) -> usize {
        self.repos.load(SeqCst)
    }

    pub fn add(&self, dir: &Path, listener: &Arc<Listener>, target: Target) -> io::Result<WatchId> {
        // The kernel is asked without the lock, since it may wait for a disk that hangs.
        let ask_kernel = || inotify::add_watch(&self.fd, dir, WATCHED_EVENTS);
        loop {
            let removals = self.removals.load(SeqCst);
            let watch = ask_kernel()?;
            let mut all = self.subscribers.lock();
            let subscribers = all.entry(watch).or_default();
            if !subscribers.iter().any(|known| known.is(listener, &target)) {
                subscribers.push(Subscriber { listener: listener.clone(), target: target.clone() });
            }
            drop(all);
            // Another repo may have had the same watch, and removed it before this one was listed.
            if self.removals.load(SeqCst) == removals || ask_kernel() == Ok(watch) {
                return Ok(watch);
            }
            self.remove(watch, listener, &target);
        }
    }

    pub fn remove(&self, watch: WatchId, listener: &Arc<Listener>, target: &Target) {
        let mut all = self.subscribers.lock();
        let Some(subscribers) = all.get_mut(&watch) else { return };
        subscribers.retain(|known| !known.is(listener, target));
        if subscribers.is_empty() {
            all.remove(&watch);
            // It fails if the directory has been deleted, which has ended the watch already.
            let _ = inotify::remove_watch(&self.fd, watch);
            if (self.removals.fetch_add(1, SeqCst) + 1).is_multiple_of(REMOVALS_PER_READ) {
                drop(all);
                self.read_pending_events();
            }
        }
    }

    /// Passes on the events that are in the queue now. It does not go on to later ones, which
    /// during a flood would never end.
    pub fn read_pending_events(&self) {
        let mut all = self.subscribers.lock();
        let backlog = rustix::io::ioctl_fionread(&self.fd).unwrap_or(u64::MAX);
        let is_flood = backlog > FLOOD_BYTES && self.repos() > 1 && !self.is_for_floods;
        let mut flood = Flood::default();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.fd, &mut buffer);
        let mut bytes_read = 0;
        while bytes_read < backlog || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) => break,
                Err(_) => return mark_all_lost(&all),
            };
            let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
            bytes_read += EVENT_BYTES + name.len() as u64;
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                mark_all_lost(&all);
            } else if event.events().contains(ReadFlags::IGNORED) {
                all.remove(&event.wd());
            }
            for subscriber in all.get(&event.wd()).into_iter().flatten() {
                subscriber.report(event.events(), name);
                if is_flood {
                    flood.count(&subscriber.listener);
                }
            }
        }
        if let Some(listener) = flood.cause() {
            self.evict(&mut all, &listener);
        }
    }

    /// Ends a repo's watches at once. Its next scan starts them again, in the instance for floods.
    fn evict(&self, all: &mut Subscribers, listener: &Arc<Listener>) {
        listener.events.mark_flooded();
        all.retain(|&watch, subscribers| {
            subscribers.retain(|known| !Arc::ptr_eq(&known.listener, listener));
            if subscribers.is_empty() {
                let _ = inotify::remove_watch(&self.fd, watch);
                self.removals.fetch_add(1, SeqCst);
            }
            !subscribers.is_empty()
        });
    }
}

fn mark_all_lost(all: &Subscribers) {
    for subscriber in all.values().flatten() {
        subscriber.listener.events.mark_events_lost();
    }
}

/// How many of the events in a long queue are for each repo.
#[derive(Default)]
struct Flood(Vec<(Arc<Listener>, usize)>);

impl Flood {
    fn count(&mut self, listener: &Arc<Listener>) {
        match self.0.iter_mut().find(|(known, _)| Arc::ptr_eq(known, listener)) {
            Some((_, count)) => *count += 1,
            None => self.0.push((listener.clone(), 1)),
        }
    }

    /// None if the queue was long only because many watches had been removed.
    fn cause(self) -> Option<Arc<Listener>> {
        const MIN_EVENTS: usize = 1000;
        let (listener, count) = self.0.into_iter().max_by_key(|(_, count)| *count)?;
        (count >= MIN_EVENTS).then_some(listener)
    }
}

impl Subscriber {
    fn is(&self, listener: &Arc<Listener>, target: &Target) -> bool {
        Arc::ptr_eq(&self.listener, listener) && self.target == *target
    }

    /// `name` is empty if the event is about the watched directory itself.
    fn report(&self, flags: ReadFlags, name: &[u8]) {
        let dir = match &self.target {
            Target::Git(dir) => {
                return self.listener.on_git_event(&dir.join(OsStr::from_bytes(name)));
            }
            Target::Tree(dir) => dir,
        };
        let (hint, event) = if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            (Hint::Replaced, FileEvent::Created)
        } else if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) {
            (Hint::Replaced, FileEvent::Removed)
        } else if flags.contains(ReadFlags::MODIFY) {
            (Hint::Written, FileEvent::Written)
        } else if flags.contains(ReadFlags::CLOSE_WRITE) {
            (Hint::Written, FileEvent::Closed)
        } else if flags.contains(ReadFlags::ATTRIB) {
            (Hint::Stat, FileEvent::Written)
        } else if dir.is_root() || flags.contains(ReadFlags::UNMOUNT) {
            (Hint::Replaced, FileEvent::Removed)
        } else {
            // The directory was moved or deleted, which the watch on its parent reports.
            return;
        };
        self.listener.on_tree_event(&dir.join(name), hint, event);
    }
}
