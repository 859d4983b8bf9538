//! The OpenAPI description. Its schemas come from the types that are sent.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::wire::{
    Failure, HookCall, InstallTimes, Log, NodeDetail, Overview, Rollouts, Update, Why,
};

pub static DOCUMENT: LazyLock<Value> = LazyLock::new(document);

const EVENTS: &str = "Server-sent events. The first is a `snapshot`, whose data is an Overview, and \
    another follows whenever nodes are added or removed. The rest are `update`s, whose data is an \
    Update; one comes about every 10 s even if nothing changes.";

struct Schemas(SchemaGenerator);

impl Schemas {
    fn json<T: JsonSchema>(&mut self, description: &str) -> Value {
        let schema = self.0.subschema_for::<T>();
        json!({"description": description, "content": {"application/json": {"schema": schema}}})
    }

    fn get<T: JsonSchema>(&mut self, id: &str, summary: &str, parameters: &[&Value]) -> Value {
        let failure = "400 for a wrong parameter, 401 without the token, 404 for an unknown node, \
            503 past a limit";
        json!({"get": {
            "operationId": id,
            "summary": summary,
            "parameters": parameters,
            "responses": {"200": self.json::<T>(summary), "default": self.json::<Failure>(failure)},
        }})
    }
}

fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let settings = settings.with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = Schemas(settings.into_generator());
    let text = json!({"type": "string"});
    let node = &json!({"name": "node", "in": "path", "required": true, "schema": text});
    let select = &json!({
        "name": "select", "in": "query", "schema": text,
        "description": "NODES as commands take them, such as `n[01-16]` or `@state:failed`",
    });

    let mut events = schemas.get::<Update>("events", "Follow every change", &[]);
    events["get"]["responses"]["200"] =
        json!({"description": EVENTS, "content": {"text/event-stream": {"schema": text}}});
    let paths = json!({
        "/api/v1/nodes": schemas.get::<Overview>("nodes", "Where every node is", &[select]),
        "/api/v1/nodes/{node}": schemas.get::<NodeDetail>("node", "One node", &[node]),
        "/api/v1/nodes/{node}/why": schemas.get::<Why>("why", "A node's diagnosis", &[node]),
        "/api/v1/nodes/{node}/timeline":
            schemas.get::<Log>("timeline", "Every step that the head saw of a node", &[node]),
        "/api/v1/nodes/{node}/installer-log":
            schemas.get::<Log>("installerLog", "The last 2,000 lines from its installer", &[node]),
        "/api/v1/install-times":
            schemas.get::<InstallTimes>("installTimes", "Where install time goes", &[]),
        "/api/v1/rollouts": schemas.get::<Rollouts>("rollouts", "How far each rollout is", &[]),
        "/api/v1/events": events,
    });
    let hook = json!({"post": {
        "operationId": "hook",
        "summary": "What a hook is sent when nodes change state",
        "security": [],
        "requestBody": schemas.json::<HookCall>("A hook's command reads the same on its input"),
        "responses": {"2XX": {"description": "Taken"}},
    }});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "provision",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Read-only. Later releases may add routes, fields, causes and events.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "webhooks": {"stateChange": hook},
        "components": {
            "securitySchemes": {"token": {
                "type": "http", "scheme": "bearer", "description": "From `provision web --json`",
            }},
            "schemas": schemas.0.take_definitions(true),
        },
    })
}
