//! Paths that reach a file through a symlink, or in another case or Unicode form.
