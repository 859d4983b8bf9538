//! Files past the limits of `docs/reference/limits.md`, read with capped memory and processor time.

use std::fs;
use std::process::Command;

use testkit::{CAPPED, has};

const SITE: &str = "version: 1
cluster: {name: c, domain: c.test}
networks:
  mgmt: {subnet: 10.0.0.0/8, head: 10.0.0.1}
";
const SYSTEM: &str = "images: {base: {release: bookworm}}
systems: {debian: {installer: image, image: base, arch: x86_64}}
";

/// What the command said. One that a cap stops has no exit status.
fn refusal(arguments: &[&str]) -> String {
    let mut capped = Command::new(CAPPED[0]);
    capped
        .args(&CAPPED[1..])
        .arg(env!("CARGO_BIN_EXE_provision"));
    let output = (capped.args(["--state", "/no-state"]).args(arguments))
        .output()
        .unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said:.500}");
    said
}

fn many(count: usize, part: impl Fn(usize) -> String) -> String {
    (1..=count).map(part).collect()
}

fn nodes(names: &str, keys: &str) -> String {
    format!("nodes:\n  '{names}': {{address: '10.1.0.0+{{n}}', {keys}}}\n")
}

#[test]
fn an_inventory_past_a_limit_is_refused_with_that_limit() {
    let aliases = many(20, |n| {
        format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10))
    });
    let networks = many(1000, |n| {
        format!(
            "  x{n}: {{subnet: 172.{}.{}.0/24}}\n",
            16 + n / 256,
            n % 256
        )
    });
    let queues = many(1001, |n| format!("q{n}: {{}},"));
    let users = many(20_001, |n| format!("  u{n}: {{uid: {}}}\n", 2000 + n));
    let profiles = many(5000, |n| format!("  p{n}: {{extends: p{}}}\n", n - 1));
    let ports = many(65, |n| format!("e{n}: {{address: 10.2.0.{n}}},"));
    let partitions = many(127, |n| format!("{{mount: /p{n}, size: 1GiB}},"));
    let own_layers = many(2000, |n| format!("  n{n}: {{cpus: {n}}}\n"));
    let text = |mebibytes: usize| "x".repeat(mebibytes << 20);
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    for (rest, limit) in [
        (format!("#{}", text(64)), "64 MiB"),
        (format!("a0: &a0 x\n{aliases}"), "512 MiB"),
        (format!("vars: {}", "[".repeat(100_000)), "limit"),
        (nodes("n[1-200001]", ""), "200000"),
        (nodes("n[1-99999]x[1-99999]", ""), "500000 names"),
        (networks, "1000 networks"),
        (
            format!("batch: {{type: slurm, manage: all, queues: {{{queues}}}}}"),
            "1000 `queues`",
        ),
        (format!("users:\n{users}"), "20000"),
        (format!("profiles:\n  p0: {{}}\n{profiles}"), "64 profiles"),
        (
            nodes("n1", &format!("mac: '{{{}'", "(".repeat(5000))),
            "200 characters",
        ),
        (nodes("n1", &format!("interfaces: {{{ports}}}")), "64"),
        (
            nodes(
                "n1",
                &format!("partitions: [{{mount: /, size: 9GiB}}, {partitions}]"),
            ),
            "126",
        ),
        (
            nodes("n[1-2000]", &format!("post: {}", text(1))) + "overrides:\n" + &own_layers,
            "1024 MiB",
        ),
        (
            nodes(
                "n1",
                &format!("system: debian, files: {{/etc/a: {}}}", text(17)),
            ) + SYSTEM,
            "16 MiB",
        ),
    ] {
        fs::write(&file, SITE.to_owned() + &rest).unwrap();
        let said = refusal(&["--inventory", file.path().to_str().unwrap(), "check"]);
        has(&format!("{said:.2000}"), limit);
    }
}

#[test]
fn an_endless_file_is_not_imported() {
    for format in ["csv", "dhcpd", "xcat", "warewulf"] {
        has(&refusal(&["import", format, "/dev/zero"]), "limit of");
    }
}
