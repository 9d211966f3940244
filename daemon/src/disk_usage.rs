//! The request that says what takes the store's space.

use std::cmp::Reverse;
use std::sync::Arc;

use ckpt_api::{DiskReply, PathUsage, Place, RepoUsage};
use ckpt_core::model::RepoId;
use ckpt_core::store::UsageByPath;

use crate::error::Result;
use crate::repos::Daemon;
use crate::status::named_repo;

const MAX_PATHS: usize = 100;
const MAX_DIRECTORIES: usize = 20;

pub fn disk(daemon: &Arc<Daemon>, place: Place) -> Result<DiskReply> {
    let here = named_repo(daemon, &place)?.map(|repo| repo.id.clone());
    let mut repos = daemon.registry.all();
    // What this repo shares with others counts for this one.
    repos.sort_by_key(|repo| Some(&repo.id) != here.as_ref());
    let ids: Vec<RepoId> = repos.iter().map(|repo| repo.id.clone()).collect();
    let usages = daemon.store.gc_guard().usage_by_path(&ids)?;

    let mut reply = DiskReply::default();
    for (repo, usage) in repos.iter().zip(usages) {
        let transcript_bytes = daemon.store.transcript_bytes(&repo.id)?;
        let bytes = usage.values().sum::<u64>() + transcript_bytes;
        reply.disk_by_repo.push(RepoUsage { repo: repo.to_wire(), bytes, transcript_bytes });
        if Some(&repo.id) == here.as_ref() {
            reply.disk_by_directory = largest(by_top_directory(&usage), MAX_DIRECTORIES);
            reply.disk = largest(usage, MAX_PATHS);
        }
    }
    reply.disk_by_repo.sort_by_key(|usage| Reverse(usage.bytes));
    Ok(reply)
}

fn by_top_directory(usage: &UsageByPath) -> UsageByPath {
    let mut directories = UsageByPath::new();
    for (path, bytes) in usage {
        if let Some(top) = path.ancestors().last() {
            *directories.entry(top).or_default() += bytes;
        }
    }
    directories
}

fn largest(usage: UsageByPath, limit: usize) -> Vec<PathUsage> {
    let paths = usage.into_iter().filter(|(path, _)| !path.is_root());
    let mut sorted: Vec<_> = paths.map(|(path, bytes)| (Reverse(bytes), path)).collect();
    sorted.sort();
    let to_wire = sorted
        .iter()
        .map(|(Reverse(bytes), path)| PathUsage { path: path.to_wire(), bytes: *bytes });
    to_wire.take(limit).collect()
}
