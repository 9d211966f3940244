//! What the commands, the browser and the MCP server start from: the repo to act on, and a client
//! of the daemon.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ckpt_api::config::{self, Config, Source};
use ckpt_api::endpoints::{self, Endpoint, Filtered, InRepo};
use ckpt_api::{
    Code, Dirs, Error, IoContext, ListFilter, ListQuery, ListReply, Place, Result, SearchEnd,
    SearchEvent, SearchRequest, WirePath, real_path, without_dots,
};
use ckpt_client::Client;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ui::{self, Out};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Act on the repo that holds DIR, even if DIR was deleted
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Act on the repo with this id, which `status` shows
    #[arg(long, global = true, value_name = "ID")]
    pub repo: Option<String>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Context {
    pub json: bool,
    pub dirs: Dirs,
    pub daemon: Client,
    cwd: PathBuf,
    /// `-C DIR`, or else the current directory.
    dir: PathBuf,
    pub global: Global,
}

impl Context {
    pub fn new(global: Global) -> Result<Self> {
        let context = Self::quiet(global)?;
        Ok(Self { daemon: context.daemon.with_observer(ui::TerminalObserver), ..context })
    }

    /// A context whose calls to the daemon print no progress and no warnings.
    pub fn quiet(global: Global) -> Result<Self> {
        // The shell still knows the name of a directory that was deleted under it.
        let from_shell =
            || std::env::var_os("PWD").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let from_flag = || global.dir.clone().filter(|dir| dir.is_absolute());
        let cwd = std::env::current_dir()
            .or_else(|cause| from_shell().or_else(from_flag).ok_or(cause))
            .cannot("find", "the current directory")?;
        let dir = match &global.dir {
            Some(dir) => real_path(&cwd.join(dir)),
            None => cwd.clone(),
        };
        let dirs = Dirs::from_env()?;
        Ok(Self { json: global.json, daemon: Client::new(dirs.clone())?, dirs, cwd, dir, global })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn place(&self) -> Place {
        Place { repo: self.global.repo.clone(), ..Place::at(&self.dir) }
    }

    pub fn send<Request: Serialize, Reply: DeserializeOwned>(
        &self,
        endpoint: Endpoint<Request, Reply>,
        request: &Request,
    ) -> Result<Reply> {
        self.daemon.call(endpoint, request).send()
    }

    /// Like [`Self::send`], with a progress bar if this command's repo is busy for long.
    pub fn send_with_progress<Request: Serialize, Reply: DeserializeOwned>(
        &self,
        endpoint: Endpoint<Request, Reply>,
        request: &Request,
    ) -> Result<Reply> {
        self.daemon.call(endpoint, request).with_progress(&self.place()).send()
    }

    /// Sends a query about this command's repo.
    pub fn query<Query: Serialize, Reply: DeserializeOwned>(
        &self,
        endpoint: Endpoint<InRepo<Query>, Reply>,
        query: Query,
    ) -> Result<Reply> {
        self.send(endpoint, &InRepo::new(self.place(), query))
    }

    /// Lists up to `limit` checkpoints, fetching as many pages as that takes.
    pub fn list_checkpoints(
        &self,
        mut query: ListQuery,
        filter: ListFilter,
        limit: u32,
    ) -> Result<ListReply> {
        let mut checkpoints = Vec::new();
        loop {
            query.limit = Some(limit - checkpoints.len() as u32);
            let page = self.query(
                endpoints::LIST,
                Filtered { query: query.clone(), filter: filter.clone() },
            )?;
            checkpoints.extend(page.checkpoints);
            if page.next.is_none() || checkpoints.len() >= limit as usize {
                return Ok(ListReply { checkpoints, next: page.next });
            }
            query.cursor = page.next;
        }
    }

    /// Runs a search, and passes on each match and each report of progress.
    pub fn search(
        &self,
        request: &SearchRequest,
        mut on_event: impl FnMut(SearchEvent),
    ) -> Result<SearchEnd> {
        let message = "the daemon did not finish the search";
        let mut end = Err(Error::new(Code::Unreachable, message, "Run the command again."));
        let call = self.daemon.call(endpoints::SEARCH, request).with_progress(&request.place);
        call.json_lines(|event| match event {
            SearchEvent::Done(done) => end = Ok(done),
            SearchEvent::Failed { error } => end = Err(error),
            event => on_event(event),
        })?;
        end
    }

    /// Like [`Self::place`], for a command whose argument can name the repo.
    pub fn place_of(&self, dir: Option<&Path>) -> Place {
        dir.map_or_else(|| self.place(), |dir| Place::at(&real_path(&self.dir.join(dir))))
    }

    /// Resolves a path argument that names something in the repo. It is relative to the current
    /// directory, unless that would put it outside `-C DIR`, in which case it is relative to `DIR`.
    /// With `--repo` it is relative to the repo's root.
    ///
    /// Any `..` is left for the daemon to resolve, because its meaning depends on symlinks.
    pub fn resolve_in_repo(&self, path: &Path) -> PathBuf {
        let from_cwd = self.cwd.join(path);
        match self.global.repo {
            Some(_) => path.into(),
            None if without_dots(&from_cwd).starts_with(&self.dir) => from_cwd,
            None => self.dir.join(path),
        }
    }

    pub fn wire_path(&self, path: &Path) -> WirePath {
        (&self.resolve_in_repo(path)).into()
    }

    pub fn wire_paths(&self, paths: &[PathBuf]) -> Vec<WirePath> {
        paths.iter().map(|path| self.wire_path(path)).collect()
    }

    /// Resolves a path that need not be in the repo, against the current directory.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.cwd.join(path)
    }

    /// The user's settings. If the file is broken, these are the last valid ones, and it is left to
    /// the daemon to report that.
    pub fn user_config(&self) -> Config {
        user_config(&self.dirs)
    }

    /// The environment variables that the user has chosen to record. No others go to the daemon.
    pub fn recorded_env(&self) -> BTreeMap<String, String> {
        let names = self.user_config().capture.env;
        let with_value = |name: String| Some((name.clone(), std::env::var(name).ok()?));
        names.into_iter().filter_map(with_value).collect()
    }

    /// Prints a reply as JSON with `--json`, and otherwise with `as_text`.
    pub fn print<T: Serialize>(&self, reply: &T, as_text: impl FnOnce(&mut Out, &T)) {
        if self.json { ui::print_json(reply) } else { as_text(&mut Out::stdout(), reply) }
    }

    /// Prints text for people, and so nothing with `--json`.
    pub fn print_text(&self, print: impl FnOnce(&mut Out)) {
        if !self.json {
            print(&mut Out::stdout());
        }
    }

    /// Like [`Self::print`], through the pager on a terminal.
    pub fn page<T: Serialize>(&self, reply: &T, as_text: impl FnOnce(&mut Out, &T)) {
        if self.json { ui::print_json(reply) } else { as_text(&mut Out::paged(), reply) }
    }
}

/// The user's settings, or their last good version if the file is broken.
pub fn user_config(dirs: &Dirs) -> Config {
    let read = |file: PathBuf| {
        config::parse(&Config::default(), &config::read_file(&file)?, &file, Source::User)
    };
    let parsed = read(dirs.config_file()).or_else(|_| read(dirs.last_good_config(None)));
    parsed.unwrap_or_default().config
}
