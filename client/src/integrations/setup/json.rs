//! Adds ckpt's hooks and MCP server to an agent's JSON settings, or removes them. The rest of the
//! file keeps its comments and layout, with two exceptions: an object or list that is on one line
//! is spread over several when something is added to it, and one that a removal leaves empty is
//! removed too.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use super::installation::SERVER;

#[derive(Default)]
pub struct JsonEntries {
    /// The entries for the `hooks` object, each with the name of its event.
    pub hooks: Vec<(&'static str, Value)>,
    /// The key of the object that lists MCP servers, and our entry in it.
    pub server: Option<(&'static str, Value)>,
    /// Whether the file must contain `"version": 1`.
    pub versioned: bool,
    /// Whether the agent allows comments in the file.
    pub comments: bool,
}

impl JsonEntries {
    pub fn hooks(hooks: Vec<(&'static str, Value)>) -> Self {
        Self { hooks, ..Self::default() }
    }

    pub fn server(key: &'static str, server: Value) -> Self {
        Self { server: Some((key, server)), ..Self::default() }
    }

    /// Returns the file's new text, or `None` if nothing is left in it.
    pub fn edit(&self, old: Option<&str>, install: bool) -> Result<Option<String>, String> {
        let before = old.filter(|text| !text.trim().is_empty()).unwrap_or("{}\n");
        let document = parse(before, self.comments)?;
        let root = document.object_value().ok_or("it is not a JSON object")?;
        if !self.hooks.is_empty() {
            self.edit_hooks(&root, install)?;
        }
        if let Some((key, server)) = &self.server {
            edit_server(&root, key, install.then_some(server))?;
        }
        let text = document.to_string();
        if text == before {
            return Ok(old.map(String::from));
        }
        let compact: String = text.split_whitespace().collect();
        let is_empty = compact == "{}" || compact == r#"{"version":1}"#;
        Ok((!is_empty).then_some(text))
    }

    fn edit_hooks(&self, root: &CstObject, install: bool) -> Result<(), String> {
        let ours = root.object_value("hooks").map(|hooks| our_entries(&hooks)).unwrap_or_default();
        let has =
            |(event, entry): &(&str, Value)| ours.contains(&(event.to_string(), entry.clone()));
        if install && ours.len() == self.hooks.len() && self.hooks.iter().all(has) {
            return Ok(());
        }
        remove_ours(root);
        if install {
            if self.versioned && root.get("version").is_none() {
                root.append("version", CstInputValue::Number("1".into()));
            }
            let hooks = root.object_value_or_create("hooks").ok_or("`hooks` is not an object")?;
            for (event, entry) in &self.hooks {
                hooks
                    .array_value_or_create(event)
                    .ok_or_else(|| format!("`hooks.{event}` is not a list"))?
                    .append(to_cst(entry));
            }
        }
        Ok(())
    }
}

/// Adds, replaces or removes our server's entry. It is left alone if it is the user's own server
/// with the same name, or if it is up to date apart from fields that the user added.
fn edit_server(root: &CstObject, key: &str, wanted: Option<&Value>) -> Result<(), String> {
    if let Some(servers) = root.object_value(key)
        && let Some(present) = servers.get(SERVER)
    {
        let entry = present.value().and_then(|entry| entry.to_serde_value()).unwrap_or_default();
        let is_current = wanted
            .and_then(Value::as_object)
            .is_some_and(|wanted| wanted.iter().all(|(name, value)| entry[name] == *value));
        if is_current || !entry["command"].to_string().contains("ckptctl") {
            return Ok(());
        }
        present.remove();
        if servers.properties().is_empty()
            && let Some(emptied) = root.get(key)
        {
            emptied.remove();
        }
    }
    if let Some(wanted) = wanted {
        root.object_value_or_create(key)
            .ok_or_else(|| format!("`{key}` is not an object"))?
            .append(SERVER, to_cst(wanted));
    }
    Ok(())
}

fn parse(text: &str, comments: bool) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_comments: comments,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text, &options).map_err(|cause| cause.to_string())
}

/// Whether a handler runs `ckptctl hook`, wherever that ckptctl is installed.
fn is_our_handler(node: &CstNode) -> bool {
    let handler = node.to_serde_value().unwrap_or_default();
    let mut lines = ["command", "bash"].into_iter().filter_map(|key| handler[key].as_str());
    lines.any(|line| line.contains("ckptctl hook ") || line.contains("ckptctl' hook "))
}

/// The handlers of an entry that groups them.
fn handlers(entry: &CstNode) -> Option<CstArray> {
    entry.as_object()?.array_value("hooks")
}

fn our_entries(hooks: &CstObject) -> Vec<(String, Value)> {
    let mut ours = Vec::new();
    for event in hooks.properties() {
        for entry in event.array_value().map(|list| list.elements()).unwrap_or_default() {
            if is_our_handler(&entry)
                || handlers(&entry).is_some_and(|group| group.elements().iter().any(is_our_handler))
            {
                ours.extend(event.decoded_name().zip(entry.to_serde_value()));
            }
        }
    }
    ours
}

/// Removes our handlers, and the lists and objects that become empty.
fn remove_ours(root: &CstObject) {
    /// Removes our handlers from a list. Returns whether that emptied it.
    fn clear(list: &CstArray) -> bool {
        let before = list.elements();
        for entry in &before {
            if is_our_handler(entry) || handlers(entry).is_some_and(|group| clear(&group)) {
                entry.clone().remove();
            }
        }
        !before.is_empty() && list.elements().is_empty()
    }
    let Some((property, hooks)) = root.get("hooks").zip(root.object_value("hooks")) else { return };
    let events = hooks.properties();
    for event in &events {
        if event.array_value().is_some_and(|list| clear(&list)) {
            event.clone().remove();
        }
    }
    if !events.is_empty() && hooks.properties().is_empty() {
        property.remove();
    }
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), to_cst(value))).collect(),
        ),
    }
}
