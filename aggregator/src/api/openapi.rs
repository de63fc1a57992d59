use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::catalogue::{self, Operation};
use super::shape::Shape;
use super::{ErrorBody, PREFIX};

/// Each parameter's name, type and meaning. A name means the same on every route.
const PARAMETERS: [(&str, &str, &str); 41] = [
    ("select", "array", "A name, glob, host list, GUID, lid:N, IPoIB address or job:ID, with /PORT for one port"),
    ("since", "string", "2h, 02:47, a date or RFC 3339"),
    ("until", "string", "A time, as for `since`"),
    ("at", "string", "A time, as for `since`"),
    ("step", "string", "The length of a step, as in 5m"),
    ("kind", "array", "Only these kinds"),
    ("severity", "string", "Only from this level up: info, warning or critical"),
    ("routes", "boolean", "Also those of the links by which the selected hosts reach each other"),
    ("worst", "integer", "Only so many of the links with errors, worst first"),
    ("find", "string", "Only the cables with this in a serial or a part number"),
    ("group", "string", "What to group the switches by: pod, rack or chassis"),
    ("open", "string", "The GUID of a switch, whose group is then given switch by switch"),
    ("limit", "integer", "At most so many"),
    ("after", "integer", "Only events with a higher id, from the oldest"),
    ("before", "integer", "Only events with a lower id"),
    ("wait", "string", "How long to wait for an event, up to 5m"),
    ("brief", "boolean", "Ask no device"),
    ("from", "string", "A selector of one host, switch or port"),
    ("to", "string", "A selector of one host, switch or port"),
    ("observe", "string", "How long a link must have been read to pass"),
    ("min_traffic", "string", "How much each direction must have carried to pass, as in 1TB"),
    ("id", "integer", "The silence's number"),
    ("action", "string", "For a port: disable, enable, reset or speed. For isolation: undo, repaired, pause or resume"),
    ("speed", "string", "The fastest speed to enable, or auto"),
    ("reason", "string", "Why that is done"),
    ("force", "boolean", "Disable even if that splits the fabric"),
    ("dry_run", "boolean", "Only say what would be done"),
    ("sudo_user", "string", "Who ran sudo; only root is believed"),
    ("name", "array", "Only these notifiers"),
    ("for", "string", "How long it holds, as in 4h"),
    ("acknowledged", "boolean", "Whether somebody is seeing to the problems"),
    ("note", "string", "A note to add"),
    ("ticket", "string", "The number or address of a ticket"),
    ("standby", "string", "The host of the standby that asks"),
    ("acts", "boolean", "Whether that standby clears counters and isolates links"),
    ("fault", "string", "Why that standby could not take over"),
    ("job", "string", "A job's id, as in 81234 or 81234_7"),
    ("user", "array", "Only the jobs of these users"),
    ("hurt", "boolean", "Only the jobs that the network has hurt"),
    ("ports", "integer", "How many active ports each host must have"),
    ("rate", "string", "The rate that each of its links must have, as in NDR or 200G"),
];

pub fn document() -> Value {
    let (mut paths, mut schemas) = (json!({}), BTreeMap::new());
    for operation in catalogue::all() {
        paths[operation.path][operation.method.as_str().to_lowercase()] = describe(&operation);
        schemas.extend([operation.body, operation.answer].into_iter().flatten().flat_map(|shape| shape.parts));
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "ibscope", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": PREFIX}],
        "security": [{}, {"token": []}, {"password": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "password": {"type": "http", "scheme": "basic"},
            },
        },
    })
}

fn describe(operation: &Operation) -> Value {
    let taken = PARAMETERS.iter().filter(|(name, ..)| [operation.required, operation.optional].concat().contains(name));
    let parameters = taken.map(|&(name, kind, meaning)| {
        json!({
            "name": name,
            "in": if operation.path.contains(&format!("{{{name}}}")) { "path" } else { "query" },
            "required": operation.required.contains(&name),
            "description": meaning,
            "schema": if kind == "array" { json!({"type": kind, "items": {"type": "string"}}) } else { json!({"type": kind}) },
        })
    });
    let answer = operation.answer.as_ref().map_or_else(|| json!({"application/octet-stream": {}}), Shape::content);
    let mut described = json!({
        "summary": operation.summary,
        "tags": [if operation.needs_socket { "Only on the Unix socket" } else { "Queries" }],
        "parameters": parameters.collect::<Vec<_>>(),
        "responses": {
            "200": {"description": "Success", "content": answer},
            "default": {"description": "Failure", "content": Shape::of::<ErrorBody>().content()},
        },
    });
    if let Some(body) = &operation.body {
        described["requestBody"] = json!({"required": true, "content": body.content()});
    }
    described
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_is_described_and_no_two_types_share_a_name() {
        let mut schemas = BTreeMap::new();
        for operation in catalogue::all() {
            let described = describe(&operation)["parameters"].as_array().unwrap().len();
            assert_eq!(described, operation.required.len() + operation.optional.len(), "{}", operation.path);
            for (name, schema) in operation.answer.into_iter().flat_map(|shape| shape.parts) {
                assert_eq!(*schemas.entry(name).or_insert(json!(schema)), json!(schema));
            }
        }
    }
}
