//! Reads requests, and refuses whatever is not understood: a misspelt `dry_run` must not run anything.

use std::collections::HashSet;

use axum::body::{Body, to_bytes};
use axum::extract::Query;
use axum::http::Uri;
use ckpt_api::endpoints::RawBody;
use ckpt_api::{Code, WirePath};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::IntoParams;

use crate::error::{Error, Result};

pub const SEE_OPENAPI: &str = "`GET /v1/openapi.json` describes every request.";
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_RAW_BODY_BYTES: usize = 512 << 20;

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::BadRequest, format!("malformed request: {cause}"), SEE_OPENAPI)
}

/// The keys that a query type has in the OpenAPI description.
pub fn keys_of<T: IntoParams>() -> Vec<String> {
    T::into_params(|| None).into_iter().map(|parameter| parameter.name).collect()
}

/// Refuses a query with a key that is repeated, or that is in none of the lists.
pub fn check_query(uri: &Uri, known: &[Vec<String>]) -> Result<()> {
    let mut seen = HashSet::new();
    for (key, _) in query::<Vec<(String, String)>>(uri)? {
        if known.is_empty() {
            return Err(malformed(format!("this route takes no query, and got `{key}`")));
        }
        if !known.iter().any(|keys| keys.contains(&key)) {
            return Err(malformed(format!("unknown query key `{key}`")));
        }
        if !seen.insert(key.clone()) {
            return Err(malformed(format!("the query has `{key}` twice")));
        }
    }
    Ok(())
}

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    match Query::try_from_uri(uri) {
        Ok(Query(query)) => Ok(query),
        Err(cause) => Err(malformed(cause.body_text())),
    }
}

/// Reads a JSON body, whatever its content type.
pub async fn json<T: DeserializeOwned + Serialize>(body: Body) -> Result<T> {
    parse(&text_of(body).await?)
}

/// Like [`json`], with the size limit of [`raw`].
pub async fn large_json<T: DeserializeOwned + Serialize>(body: Body) -> Result<T> {
    parse(&ckpt_api::text::decode(&raw(body).await?.0))
}

pub async fn raw(body: Body) -> Result<RawBody> {
    let Ok(bytes) = to_bytes(body, MAX_RAW_BODY_BYTES).await else {
        let message = "the request is over 512 MiB, or was cut off";
        return Err(Error::new(Code::RequestTooLarge, message, "Send less at a time."));
    };
    Ok(RawBody(bytes.into()))
}

/// For a route that takes no body. Released clients send it `null`.
pub async fn no_body(body: Body) -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct NoFields {}

    match text_of(body).await?.trim() {
        "" | "null" => Ok(()),
        text => match parse(text) {
            Ok(NoFields {}) => Ok(()),
            Err(error) => Err(error.context("this route takes no body")),
        },
    }
}

async fn text_of(body: Body) -> Result<String> {
    let Ok(bytes) = to_bytes(body, MAX_BODY_BYTES).await else {
        let message = "the request is over 8 MiB, or was cut off";
        return Err(Error::new(Code::RequestTooLarge, message, "Send less at a time."));
    };
    Ok(ckpt_api::text::decode(&bytes))
}

/// Serde cannot deny unknown fields beside flattened ones. So the request is written out again,
/// and what is missing from that copy was not understood.
fn parse<T: DeserializeOwned + Serialize>(text: &str) -> Result<T> {
    serde_json::from_str::<UniqueKeys>(text).map_err(malformed)?;
    let given: Map<String, Value> = serde_json::from_str(text).map_err(malformed)?;
    let request = T::deserialize(&given).map_err(malformed)?;
    let understood = serde_json::to_value(&request).map_err(Error::internal)?;
    compare_fields(&given, &understood, "")?;
    Ok(request)
}

fn compare_fields(given: &Map<String, Value>, understood: &Value, prefix: &str) -> Result<()> {
    for (key, value) in given {
        let name = format!("{prefix}{key}");
        match understood.get(key) {
            Some(understood) => compare(value, understood, &name)?,
            None if is_unset(value) => {}
            None => return Err(malformed(format!("unknown field `{name}`"))),
        }
    }
    Ok(())
}

fn compare(given: &Value, understood: &Value, name: &str) -> Result<()> {
    match (given, understood) {
        (Value::Object(fields), Value::Object(_)) => {
            compare_fields(fields, understood, &format!("{name}."))?;
            if is_empty_path(understood) {
                return Err(malformed(format!("`{name}` has no `path`; `.` is the whole repo")));
            }
        }
        (Value::Array(items), Value::Array(understood)) => {
            for (index, (item, understood)) in items.iter().zip(understood).enumerate() {
                compare(item, understood, &format!("{name}[{index}]"))?;
            }
        }
        // Serde also reads a struct from an array, and an enum from an object.
        _ if std::mem::discriminant(given) != std::mem::discriminant(understood) => {
            return Err(malformed(format!("`{name}` is of the wrong type")));
        }
        _ => {}
    }
    Ok(())
}

/// An unknown field passes if it is null, false or empty, so that a newer client can talk to this daemon.
fn is_unset(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false)) || value.as_array().is_some_and(Vec::is_empty)
}

/// An empty path would be read as the repo's root.
fn is_empty_path(object: &Value) -> bool {
    let Ok(path) = WirePath::deserialize(object) else { return false };
    let is_path_object = serde_json::to_value(&path).is_ok_and(|written| written == *object);
    is_path_object && path.to_path().is_ok_and(|path| path.as_os_str().is_empty())
}

/// Any JSON in which no object has a key twice. `Value` would silently keep the last one.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> de::Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, Self)) = map.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!("duplicate field `{key}`")));
            }
        }
        Ok(self)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use ckpt_api::{HookRequest, NoteWrite, RestoreRequest};

    use super::*;

    fn restore(fields: &str) -> Result<RestoreRequest> {
        parse(&format!(r#"{{"path": "/r", "ref": "A", {fields}}}"#))
    }

    fn hook(event: &str) -> Result<HookRequest> {
        parse(&format!(r#"{{"path": "/r", "agent": "a", "event": {event}}}"#))
    }

    #[track_caller]
    fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
        let error = outcome.unwrap_err();
        assert_eq!(error.code, Code::BadRequest);
        assert!(error.message.contains(cause), "{error}");
    }

    #[test]
    fn an_unknown_field_is_refused_at_any_depth() {
        assert_refused(restore(r#""dryrun": true"#), "`dryrun`");
        assert_refused(restore(r#""paths": [{"path": "a"}, {"file": "b"}]"#), "`paths[1].file`");
        assert_refused(restore(r#""consent": {"dry_run": true}"#), "`consent`");
        assert_refused(hook(r#"{"type": "session-end", "text": "x"}"#), "`event.text`");
        assert_refused(hook(r#"{"type": "before-tool", "call": {"cmd": "x"}}"#), "event.call.cmd");
    }

    #[test]
    fn an_unknown_field_that_is_unset_passes_at_any_depth() {
        let fields = r#""new": [], "paths": [{"path": "a", "path_b64": null, "newer": false}]"#;
        assert_eq!(restore(fields).unwrap().paths, [WirePath::from("a")]);
    }

    #[test]
    fn a_duplicate_key_is_refused() {
        assert_refused(restore(r#""dry_run": true, "dry_run": false"#), "duplicate");
        assert_refused(restore(r#""to": {"path": "/a", "p\u0061th": "/b"}"#), "duplicate");
    }

    #[test]
    fn a_value_of_another_shape_is_refused() {
        assert_refused(restore(r#""paths": [[]]"#), "wrong type");
        assert_refused(restore(r#""to": ["/a"]"#), "wrong type");
        assert_refused(hook(r#"["session-end"]"#), "wrong type");
        assert_refused(parse::<NoteWrite>(r#"{"format": {"dated": null}}"#), "wrong type");
    }

    #[test]
    fn a_path_object_needs_a_path() {
        for object in ["{}", r#"{"file": null}"#, r#"{"path": ""}"#, r#"{"path_b64": ""}"#] {
            assert_refused(restore(&format!(r#""paths": [{object}]"#)), "has no `path`");
        }
        assert!(restore(r#""paths": [{"path_b64": "Yf8="}, {"path": "."}]"#).is_ok());
    }
}
