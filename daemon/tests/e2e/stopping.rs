//! Stopping the daemon, or a client, in the middle of a job.
