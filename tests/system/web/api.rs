//! `/api/v1/` and `/metrics`, against their own description and a real Prometheus.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::head::{Head, ROOT_HASH, SITE};
use testkit::{Background, eventually, succeed};

use super::{Client, ROLLOUT, answer, bring_up_two, curl, has};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn prometheus_program(name: &str) -> Command {
    Command::new(format!("{ROOT}/target/prometheus/usr/bin/{name}"))
}

/// Real answers, each with the schema that is promised for it.
#[derive(Default)]
struct Samples(Vec<(Value, Value)>);

impl Samples {
    fn add(&mut self, name: &str, sample: Value) {
        let schema = json!({"$ref": format!("#/components/schemas/{name}")});
        self.0.push((schema, sample));
    }

    fn validator(&self, head: &Head, document: &Value) -> Command {
        let (schemas, samples): (Vec<_>, Vec<_>) = self.0.iter().cloned().unzip();
        let mut components = document["components"].clone();
        // A field that the description leaves out is a fault too.
        for schema in components["schemas"].as_object_mut().unwrap().values_mut() {
            schema["additionalProperties"] = json!(false);
        }
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "prefixItems": schemas,
            "components": components,
        });
        head.write("schema.json", schema.to_string());
        head.write("samples.json", json!(samples).to_string());
        let mut validator = Command::new("jsonschema");
        validator.arg("-i").arg(head.path("samples.json"));
        validator.arg(head.path("schema.json"));
        validator
    }
}

/// The whole events that curl has written so far.
fn events(head: &Head) -> Vec<(String, Value)> {
    let text = fs::read_to_string(head.path("events")).unwrap();
    let whole = text
        .split_inclusive("\n\n")
        .filter(|it| it.ends_with("\n\n"));
    let event = |block: &str| {
        let (name, data) = block.split_once("\ndata: ").unwrap();
        let name = name.strip_prefix("event: ").unwrap();
        (name.to_owned(), serde_json::from_str(data).unwrap())
    };
    whole.map(event).collect()
}

fn changes_to(head: &Head, node: &str, state: &str) -> Value {
    eventually(&format!("the stream says that {node} is {state}"), || {
        let updates = events(head).into_iter().filter(|event| event.0 == "update");
        let mut changes = updates.flat_map(|(_, it)| it["changes"].as_array().cloned().unwrap());
        changes.find(|change| change["node"] == node && change["to"] == state)
    })
}

#[test]
fn every_answer_fits_the_description_and_holds_no_secret() {
    let hook = "hooks: {all: {command: 'cat >>\"$PROVISION_STATE/calls\"'}}\n";
    let site = format!("{SITE}  n02: {{limits: {{boot: 1s}}}}\n{hook}");
    let head = Head::serving(&site);
    let client = Client::new(&head);
    let mut stream = client.curl("/api/v1/events");
    stream.stdout(File::create(head.path("events")).unwrap());
    let mut stream = head.network.run(|| Background::start(&mut stream));
    let (kind, first) = eventually("the stream begins", || events(&head).into_iter().next());
    assert_eq!(
        (&*kind, &first["nodes"][2]["name"]),
        ("snapshot", &json!("n03"))
    );

    let keys = bring_up_two(&head);
    changes_to(&head, "n01", "ready");
    changes_to(&head, "n03", "unhealthy");
    // No packet ever comes from this one.
    head.run("install n02 --yes");
    assert_eq!(changes_to(&head, "n02", "stalled")["cause"], "never_heard");
    head.apply(&site.replace("n[01-03]", "n[01-04]"));
    eventually("a new snapshot has the new node", || {
        let fourth = |(kind, it): &(String, Value)| kind == "snapshot" && !it["nodes"][3].is_null();
        events(&head).into_iter().find(fourth)
    });

    head.run(ROLLOUT);
    let (document, mut samples) = (client.json("openapi.json"), Samples::default());
    for (path, route) in document["paths"].as_object().unwrap() {
        let responses = &route["get"]["responses"];
        let schema = |status| responses[status]["content"]["application/json"]["schema"].clone();
        let mut stranger = curl(&format!("{}{}", client.url, path.replace("{node}", "n01")));
        let (status, text) = head.network.run(|| answer(&mut stranger));
        assert_eq!(status, 401, "{path}");
        (samples.0).push((schema("default"), serde_json::from_str(&text).unwrap()));
        for node in ["n01", "n02", "N03"]
            .iter()
            .filter(|_| !schema("200").is_null())
        {
            let path = path.replace("/api/v1/", "").replace("{node}", node);
            samples.0.push((schema("200"), client.json(&path)));
        }
    }
    for (kind, data) in events(&head) {
        samples.add(
            if kind == "update" {
                "Update"
            } else {
                "Overview"
            },
            data,
        );
    }
    let call = eventually("the hook has run", || {
        let calls = fs::read_to_string(head.path("state/calls")).ok()?;
        serde_json::from_str(calls.lines().next()?).ok()
    });
    samples.add("HookCall", call);
    succeed(&mut samples.validator(&head, &document));
    let everything = json!(samples.0).to_string() + &client.get("/metrics").1;
    for secret in [ROOT_HASH, &keys[0], &keys[1], &client.token] {
        assert!(!everything.contains(secret), "{secret}");
    }
    samples.add("Failure", json!({"error": "", "undescribed": 1}));
    let refused = samples.validator(&head, &document).output().unwrap();
    assert!(!refused.status.success());

    answers_say_what_happened(&client);
    mistakes_are_named(&client);
    prometheus_scrapes_it(&client);

    head.run("web --new-token");
    eventually("the stream ends", || stream.0.try_wait().unwrap());
    assert_eq!(client.get("/api/v1/nodes").0, 401);
}

fn answers_say_what_happened(client: &Client) {
    let chosen = client.json("nodes?select=@state:ready,n0[2]");
    let states = chosen["nodes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(states.map(|it| &it["state"])),
        ["ready", "stalled"]
    );
    let rollout = client.json("rollouts")["rollouts"][0].take();
    assert_eq!(
        [&rollout["method"], &rollout["groups"][0]["nodes"]],
        ["reboot", "n01"]
    );
    assert_eq!(client.json("nodes/n03/why")["cause"], "check_failed");
    has(
        &client.json("nodes/n01/timeline").to_string(),
        "erasing vda",
    );

    let steps = client.json("nodes/n01")["steps"].take();
    let steps = steps.as_array().unwrap();
    let wanted = [
        "waiting to be started",
        "loading the kernel",
        "starting the kernel",
        "starting the installer",
        "erasing the disk",
        "rebooting",
        "running its checks",
    ];
    assert_eq!(Vec::from_iter(steps.iter().map(|it| &it["name"])), wanted);
    let sum: f64 = steps.iter().map(|it| it["seconds"].as_f64().unwrap()).sum();
    let total = client.json("install-times")["systems"][0]["total"].take();
    assert_eq!(
        (&total["nodes"], &total["slowest"]),
        (&json!(1), &json!("n01"))
    );
    assert!(sum > 0.0 && (total["median"].as_f64().unwrap() - sum).abs() < 1e-6);
}

fn mistakes_are_named(client: &Client) {
    let mistakes = [
        ("nodes/n09", 404, "there is no node `n09`"),
        ("nodes/n0[1-2]/timeline", 404, "there is no node"),
        ("nodes/..%2f..%2fstate.db/installer-log", 404, "no node"),
        ("nodes/%ff", 400, "UTF-8"),
        ("nodes?select=n1", 400, "did you mean `n01`"),
        ("nodes?selct=n01", 400, "select"),
        ("nodez", 404, "openapi.json"),
    ];
    for (path, status, said) in mistakes {
        let (found, text) = client.get(&format!("/api/v1/{path}"));
        assert_eq!(found, status, "{path}: {text}");
        let failure: Value = serde_json::from_str(&text).unwrap();
        has(failure["error"].as_str().unwrap(), said);
    }
    let mut delete = client.curl("/api/v1/nodes/n01");
    let network = &client.head.network;
    assert_eq!(network.run(|| answer(delete.arg("-XDELETE"))).0, 405);
}

fn prometheus_scrapes_it(client: &Client) {
    let head = client.head;
    let alerts = format!("{ROOT}/examples/prometheus/alerts.yml");
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [alerts],
        "scrape_configs": [{"job_name": "provision", "static_configs": [{"targets": ["127.0.0.1:8067"]}]}],
    });
    head.write("prometheus.yml", config.to_string());
    let mut server = prometheus_program("prometheus");
    server.current_dir(head.path("")).stderr(Stdio::null());
    server.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]);
    server.arg("--web.listen-address=127.0.0.1:9090");
    let _server = head.network.run(|| Background::start(&mut server));
    let finds = |query: &str| {
        let mut ask = curl("http://127.0.0.1:9090/api/v1/query");
        ask.args(["--data-urlencode", &format!("query={query}")]);
        eventually(query, || {
            let found = head.network.run(|| ask.output().unwrap()).stdout;
            let found: Value = serde_json::from_slice(&found).ok()?;
            found["data"]["result"].get(0).map(drop)
        });
    };
    finds(r#"ALERTS{alertname="ProvisionNodesInTrouble", state="stalled"}"#);
    finds(r#"provision_nodes{profile="compute", state="ready"} == 1"#);
    finds(r#"provision_nodes{state="failed"} == 0"#);
    finds(r#"provision_nodes_by_cause{cause="check_failed"} == 1"#);
    finds(r#"provision_state_changes_total{state="stalled"} == 1"#);
    finds(r#"provision_install_median_seconds{system="debian"} > 0"#);
    let alerts = fs::read_to_string(alerts).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words
        .filter(|word| word.starts_with("provision_"))
        .for_each(finds);
}

#[test]
fn the_example_alerts_fire_when_they_should() {
    let cases = format!("{ROOT}/tests/system/web/alerts-test.yml");
    succeed(prometheus_program("promtool").args(["test", "rules", &cases]));
}
