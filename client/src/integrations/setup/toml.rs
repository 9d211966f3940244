//! Adds ckpt's MCP server to Codex's `config.toml`, or removes it. The rest of the file is kept.

use serde_json::Value;
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::installation::SERVER;

const SERVERS: &str = "mcp_servers";
const STORE_VARIABLES: [&str; 3] = ["CKPT_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// Returns the file's new text, or `None` if nothing is left in it.
pub fn edit(old: Option<&str>, server: &Value, install: bool) -> Result<Option<String>, String> {
    let mut document: DocumentMut = old
        .unwrap_or_default()
        .parse()
        .map_err(|cause: toml_edit::TomlError| cause.message().to_owned())?;
    let present = document.get(SERVERS).and_then(|servers| servers.get(SERVER));
    let text = |item: Option<&Item>| item.and_then(Item::as_str).map(String::from);
    let command = text(present.and_then(|entry| entry.get("command")));
    let env = server["env"].as_object().into_iter().flatten();
    let env: Vec<(&str, &str)> =
        env.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))).collect();
    let stored = |name| text(present.and_then(|entry| entry.get("env")?.get(name)));
    let wanted = |name| env.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
    let is_ours = command.as_ref().is_some_and(|command| command.ends_with("ckptctl"));
    let is_current = command.as_deref() == server["command"].as_str()
        && STORE_VARIABLES.iter().all(|&name| stored(name).as_deref() == wanted(name));
    let is_done = if install { is_current } else { present.is_none() };
    if is_done || (present.is_some() && !is_ours) {
        return Ok(old.map(String::from));
    }

    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry(SERVERS)
        .or_insert(implicit.into())
        .as_table_like_mut()
        .ok_or("`mcp_servers` is not a table")?;
    servers.remove(SERVER);
    if install {
        let mut entry = Table::new();
        entry["command"] = value(server["command"].as_str().unwrap_or_default());
        entry["args"] = value(toml_edit::Array::from_iter(["mcp"]));
        if !env.is_empty() {
            entry["env"] = value(InlineTable::from_iter(env));
        }
        servers.insert(SERVER, entry.into());
    }
    let mut text = document.to_string();
    if old.is_some_and(|old| old.contains("\r\n")) {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok((!text.trim().is_empty()).then_some(text))
}
