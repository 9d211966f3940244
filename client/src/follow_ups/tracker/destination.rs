//! Reads from the configuration which tracker a repo uses, and from the environment its token.

use std::path::Path;
use std::process::Command;

use ckpt_api::config::{self, Config, REPO_FILE, Source};
use ckpt_api::{Code, Dirs, Error, Result, regex};

use super::{Tracker, github, jira, linear};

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

    pub fn connect(&self) -> Result<Box<dyn Tracker>> {
        Ok(match self.provider {
            Provider::GitHub => {
                Box::new(github::GitHub::new(self, &credential(&["GITHUB_TOKEN", "GH_TOKEN"])?))
            }
            Provider::Jira => Box::new(jira::Jira::new(
                self,
                &credential(&["JIRA_EMAIL", "ATLASSIAN_EMAIL"])?,
                &credential(&["JIRA_API_TOKEN"])?,
            )),
            Provider::Linear => {
                Box::new(linear::Linear::new(self, &credential(&["LINEAR_API_KEY"])?))
            }
        })
    }
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {:?}", self.project, self.provider)
    }
}

fn credential(names: &[&str]) -> Result<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    let value = values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty());
    value.filter(|value| value.bytes().all(|byte| byte.is_ascii_graphic())).ok_or_else(|| {
        let message = format!(
            "{} is not set, or contains a space or a character that is not printable ASCII",
            names[0]
        );
        Error::new(
            Code::Tracker,
            message,
            format!("Export {}, then try again.", names.join(" or ")),
        )
    })
}

pub fn is_loopback(url: &str) -> bool {
    regex!(r"(?i)^https?://(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?(?:/|$)").is_match(url)
}

fn checked_url(url: &str, provider: &str) -> Result<String> {
    let Some(parts) = regex!(r"(?i)^(https?://[\w.:\[\]-]+)((?:/[\w.~-]*)*)$").captures(url) else {
        return Err(bad_url(provider));
    };
    let url = parts[1].to_lowercase() + parts[2].trim_end_matches('/');
    // Over plain HTTP the token would cross the network in the clear.
    if url.starts_with("https:") || is_loopback(&url) { Ok(url) } else { Err(bad_url(provider)) }
}

fn bad_url(provider: &str) -> Error {
    Error::new(
        Code::BadConfig,
        format!("`tracker.{provider}_url` is not set to an https:// URL"),
        "Set it in your own config.toml, without a user name or a query. `ckptctl config` shows where that file is.",
    )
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
    pattern.is_match(&project).then_some(project).ok_or_else(|| {
        Error::new(
            Code::BadConfig,
            format!("`tracker.project` does not name a project on {provider:?}"),
            format!("Set `project` under [tracker] in the repo's {REPO_FILE} to {example}."),
        )
    })
}

/// The `origin` remote's OWNER/REPO, if that is on the server whose API is at `api`.
fn origin(root: &Path, api: &str) -> Option<String> {
    let output = Command::new("git")
        .args(["config", "--get", "remote.origin.url"])
        .current_dir(root)
        .output()
        .ok()?;
    let remote = String::from_utf8(output.stdout).ok()?;
    let parts =
        regex!(r"^(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+/|[:/])([^/]+/[^/]+?)(?:\.git)?/?$")
            .captures(remote.trim())?;
    let host = api.split(['/', ':']).nth(3)?;
    host.trim_start_matches("api.").eq_ignore_ascii_case(&parts[1]).then(|| parts[2].into())
}
