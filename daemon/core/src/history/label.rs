//! What a caller says about a new checkpoint.

use std::collections::BTreeMap;

use ckpt_api::{Kind, TestResult, Todo};

use crate::model::Origin;

#[derive(Clone)]
pub struct Label {
    pub kind: Kind,
    pub origin: Origin,
    /// The caller does not know who made the edits, so they may be attributed to an open session.
    pub is_unattributed: bool,
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub session: Option<String>,
    pub turn: Option<u64>,
    pub prompt: Option<String>,
    pub command: Option<String>,
    pub test: Option<TestResult>,
    pub todos: Vec<Todo>,
    pub env: BTreeMap<String, String>,
}

impl Label {
    pub fn new(kind: Kind, origin: Origin) -> Self {
        Self {
            kind,
            origin,
            is_unattributed: false,
            name: None,
            description: None,
            tags: Vec::new(),
            session: None,
            turn: None,
            prompt: None,
            command: None,
            test: None,
            todos: Vec::new(),
            env: BTreeMap::new(),
        }
    }

    /// For an `auto` checkpoint of whatever has changed.
    pub fn auto(origin: Origin) -> Self {
        Self { is_unattributed: true, ..Self::new(Kind::Auto, origin) }
    }

    pub fn described(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }
}
