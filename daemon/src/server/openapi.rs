//! Finishes the OpenAPI description.

use serde_json::Value;

/// Describes each `XV2` request as the released `X` with more fields. Programs that were generated
/// from a released description then keep the names of their types.
pub fn with_released_names(mut description: Value) -> Value {
    let Some(schemas) = description["components"]["schemas"].as_object_mut() else {
        return description;
    };
    let names = schemas.keys().filter_map(|name| name.strip_suffix("V2"));
    let names: Vec<String> = names.map(String::from).collect();
    for name in &names {
        let extended = schemas.remove(&format!("{name}V2")).unwrap_or_default();
        // The first part refers to the released request.
        let added = extended["allOf"].as_array().into_iter().flatten().skip(1).cloned();
        if let Some(parts) = schemas.get_mut(name).and_then(|it| it["allOf"].as_array_mut()) {
            parts.extend(added);
        }
    }
    let routes = description["paths"].as_object_mut().into_iter().flat_map(|it| it.values_mut());
    for route in routes {
        let pointer = "/post/requestBody/content/application~1json/schema/$ref";
        if let Some(Value::String(reference)) = route.pointer_mut(pointer) {
            *reference = reference.trim_end_matches("V2").into();
        }
    }
    description
}
