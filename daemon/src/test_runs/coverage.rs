//! Decides how much of a repo's tests a command ran, from where it ran and the project's files.

use std::path::Path;

use ckpt_api::shell::{Coverage, Runner, TestCommand};
use ckpt_api::{config, regex, text};
use ckpt_core::model::RelPath;

use super::runner_settings::Project;
use crate::repos::LockedRepo;

/// Says why the command may exit with 0 although tests fail, if it may. It ran in `dir`.
pub fn why_failures_are_ignored(
    repo: &LockedRepo<'_>,
    test: &TestCommand,
    dir: &Path,
) -> Option<String> {
    let config = &repo.settings.config.triggers;
    let read = |path: &Path| path.exists().then(|| read(path));
    Project::new(dir, &read, config).why_failures_are_ignored(test)
}

/// Whether the repo has tests that the command did not run. It ran in `dir`.
pub fn is_partial(repo: &LockedRepo<'_>, test: &TestCommand, dir: &Path) -> bool {
    let (Some(live), Some(inside)) = (repo.last_capture(), RelPath::below(&repo.root, dir)) else {
        return true;
    };
    let runs_every_package = |runner: &Runner| match runner.program() {
        "cargo" => runs_whole_workspace(runner, &read(&dir.join("Cargo.toml"))),
        "go" if !runner.arguments().any(|word| word.ends_with("...")) => {
            !live.has_file(|path| path.parent() != inside && path.name().ends_with(b"_test.go"))
        }
        "pytest" | "py.test" => {
            let named = runner.arguments().find(|word| word.starts_with("test"));
            named.map(|name| inside.join(name.trim_end_matches('/').as_bytes())).is_none_or(|dir| {
                let is_test = |name: &[u8]| name.starts_with(b"test_") && name.ends_with(b".py");
                !live.has_file(|path| !path.is_within(&dir) && is_test(path.name()))
            })
        }
        _ => true,
    };
    let is_whole =
        |runner: &Runner| runner.coverage == Coverage::Whole && runs_every_package(runner);
    let selects_tests = !test.runners.is_empty() && !test.runners.iter().any(is_whole);
    let leaves_out_packages = !inside.is_root()
        && live.has_file(|path| !path.is_within(&inside) && is_manifest_or_test(path));
    selects_tests || leaves_out_packages
}

fn read(file: &Path) -> String {
    text::decode(&config::read_small_file(file).unwrap_or_default())
}

/// At the root of a workspace, cargo tests only the root's own package or the default members.
fn runs_whole_workspace(runner: &Runner, manifest: &str) -> bool {
    let has_members = regex!(r#"(?m)^\s*members\s*=\s*\[\s*[^\s\]]"#).is_match(manifest);
    let has_default = regex!(r"(?m)^\s*(?:\[package\]|default-members\b)").is_match(manifest);
    let names_all = runner.words.iter().any(|word| word == "--workspace" || word == "--all");
    names_all || !(has_members && has_default)
}

fn is_manifest_or_test(path: &RelPath) -> bool {
    let manifest = regex!(
        r"(?:^|/)(?:package\.json|deno\.json|Cargo\.toml|go\.mod|pyproject\.toml|setup\.py|pom\.xml|build\.gradle(?:\.kts)?|Gemfile|composer\.json|mix\.exs|[^/]*\.csproj)$"
    );
    let test = regex!(r"(?:^|/)(?:(?:tests?|spec|__tests__)/|test_)|[._](?:test|spec)\.\w+$");
    let path = path.to_wire().path;
    manifest.is_match(&path) || test.is_match(&path)
}
