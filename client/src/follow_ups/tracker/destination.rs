//! Reads from the configuration which tracker and project a repo uses.

use std::path::Path;
use std::process::Command;

use ckpt_api::config::{self, Config, REPO_FILE, Source};
use ckpt_api::{Code, Dirs, Error, Result, regex};

use crate::http::is_loopback;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    GitHub,
    Jira,
    Linear,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub provider: Provider,
    /// Contains only characters that need no escaping in a URL or a query.
    pub project: String,
    pub url: String,
    pub settings: config::Tracker,
}

impl Destination {
    /// Returns `None` if no tracker is configured. An invalid file is an error, because it may be
    /// the one that configures a tracker.
    pub fn of(dirs: &Dirs, root: &Path) -> Result<Option<Self>> {
        let read = |base: &Config, file: &Path, source| {
            config::parse(base, &config::read_file(file)?, file, source).map(|parsed| parsed.config)
        };
        let user = read(&Config::default(), &dirs.config_file(), Source::User)?;
        // An untrusted repo must not be able to make ckpt use the user's tokens.
        if user.tracker.provider == "none" {
            return Ok(None);
        }
        let mut settings = read(&user, &root.join(REPO_FILE), Source::Repo)?.tracker;

        let (provider, url) = match settings.provider.as_str() {
            "github" => (Provider::GitHub, &settings.github_url),
            "jira" => (Provider::Jira, &settings.jira_url),
            "linear" => (Provider::Linear, &settings.linear_url),
            _ => return Ok(None),
        };
        let url = checked_url(url, &settings.provider)?;
        // The user's `project` belongs to the user's provider, so it does not apply to another.
        if settings.provider != user.tracker.provider && settings.project == user.tracker.project {
            settings.project.clear();
        }
        let project = project(provider, &settings.project, &url, root)?;
        Ok(Some(Self { provider, project, url, settings }))
    }

    pub fn missing(dirs: &Dirs) -> Error {
        let hint = format!(
            "Set `provider` under [tracker] in {} to \"github\", \"jira\" or \"linear\".",
            dirs.config_file().display()
        );
        Error::new(Code::NoTracker, "no tracker is set up", hint)
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {:?}", self.project, self.provider)
    }
}

fn checked_url(url: &str, provider: &str) -> Result<String> {
    if let Some(parts) = regex!(r"(?i)^(https?://[\w.:\[\]-]+)((?:/[\w.~-]*)*)$").captures(url) {
        let url = parts[1].to_lowercase() + parts[2].trim_end_matches('/');
        // Over plain HTTP the token would cross the network in the clear.
        if url.starts_with("https:") || is_loopback(&url) {
            return Ok(url);
        }
    }
    let message = format!("`tracker.{provider}_url` is not set to an https:// URL");
    let hint = "Set it in your own config.toml, without a user name or a query. `ckptctl config` shows where that file is.";
    Err(Error::new(Code::BadConfig, message, hint))
}

fn project(provider: Provider, given: &str, url: &str, root: &Path) -> Result<String> {
    let (project, pattern, example) = match provider {
        Provider::GitHub => (
            if given.is_empty() { origin(root, url).unwrap_or_default() } else { given.into() },
            regex!(r"^[A-Za-z0-9][\w-]*/\.?[\w-][\w.-]*$"),
            "OWNER/REPO",
        ),
        _ => (given.to_uppercase(), regex!(r"^[A-Z0-9][A-Z0-9_]*$"), "a key such as CK"),
    };
    if pattern.is_match(&project) {
        return Ok(project);
    }
    let message = format!("`tracker.project` does not name a project on {provider:?}");
    let hint = format!("Set `project` under [tracker] in the repo's {REPO_FILE} to {example}.");
    Err(Error::new(Code::BadConfig, message, hint))
}

/// The `origin` remote's OWNER/REPO, if that is on the server whose API is at `api`.
fn origin(root: &Path, api: &str) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["config", "--get", "remote.origin.url"]).current_dir(root);
    let remote = String::from_utf8(git.output().ok()?.stdout).ok()?;
    let parts =
        regex!(r"^(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+/|[:/])([^/]+/[^/]+?)(?:\.git)?/?$")
            .captures(remote.trim())?;
    let host = api.split(['/', ':']).nth(3)?;
    host.trim_start_matches("api.").eq_ignore_ascii_case(&parts[1]).then(|| parts[2].into())
}
