//! Large inventories load at a cost that follows their size, and absurd ones are refused.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn distinct_settings(cluster: &Cluster) -> usize {
    HashSet::<_>::from_iter(
        cluster
            .nodes()
            .iter()
            .map(|node| Arc::as_ptr(&node.settings)),
    )
    .len()
}

/// A copy of this profile for each node would be 2 GB, past the limit on resolving.
#[test]
fn f50a_20000_nodes_share_their_settings() {
    let cluster = cluster(&format!(
        "profiles: {{p: {{post: {}}}}}
nodes: {{'n[1-20000]': {{address: '10.1.0.0+{{n}}', profile: p}}}}
overrides: {{n777: {{cpus: 2}}}}",
        "x".repeat(100_000)
    ));
    assert_eq!(
        (cluster.nodes().len(), distinct_settings(&cluster)),
        (20_000, 2)
    );
    assert_eq!(cluster.nodes()[19_999].address.to_string(), "10.1.78.32");
}

/// Trying each override or each line on each node would be 400 million steps.
#[test]
fn f50a_20000_listed_nodes_each_with_an_override() {
    let (mut nodes, mut overrides) = (String::new(), String::new());
    for n in 0..20_000 {
        writeln!(
            nodes,
            "  n{n}: {{<<: *all, address: 10.1.{}.{}}}",
            n / 256,
            n % 256
        )
        .unwrap();
        writeln!(overrides, "  n{n}: {{cpus: {}}}", n % 4 + 1).unwrap();
    }
    let cluster = cluster(&format!(
        "x-all: &all {{memory: 1GiB}}\nnodes:\n{nodes}overrides:\n{overrides}"
    ));
    assert_eq!(
        (cluster.nodes().len(), distinct_settings(&cluster)),
        (20_000, 4)
    );
}

#[test]
fn ranges_are_counted_before_they_are_expanded() {
    refused(
        "nodes: {'n[1-4000000000]': {address: 10.0.0.2}}",
        "4: `n[1-4000000000]` expands past the limit",
    );
    let blades = "racks: [{rack: 1-10, chassis: [{chassis: 1-10, name: 'r{rack}c{chassis}', blades: [{slot: 1-4000000000, name: a}]}]}]";
    refused(
        blades,
        "4: this makes 400000000000 nodes, past the limit of 200000",
    );
}

#[test]
fn aliases_nesting_and_inheritance_are_bounded() {
    let levels = |count, line: &dyn Fn(usize) -> String| String::from_iter((1..=count).map(line));
    let bomb = levels(30, &|i| {
        format!("x-{i}: &a{i} [{}]\n", format!("*a{},", i - 1).repeat(9))
    });
    refused(
        &format!("x-0: &a0 x\n{bomb}"),
        "12: with its aliases written out, the inventory passes the limit",
    );
    let chain = levels(999, &|i| format!("x-{i}: &a{i} [*a{}]\n", i - 1));
    refused(
        &format!("x-0: &a0 x\n{chain}"),
        "36: this is nested past the limit",
    );
    refused(
        &format!("x-0: {}{}", "[".repeat(40), "]".repeat(40)),
        "4: this is nested past the limit",
    );
    refused(&format!("x-0: {}", "[".repeat(100_000)), "4: this is n");
    refused("x-0: &a [*a]", "4: this alias is inside");
    // Followed path by path, these diamonds would take 2^60 steps.
    let diamonds = levels(60, &|i| {
        format!("  p{}: {{extends: [p{i}, p{}]}}\n", i + 1, i - 1)
    });
    assert_eq!(
        errors(&format!("profiles:\n  p0:\n  p1:\n{diamonds}")),
        [""; 0]
    );
    let line = levels(200, &|i| format!("  p{i}: {{extends: p{}}}\n", i - 1));
    refused(
        &format!("profiles:\n  p0:\n{line}"),
        "69: `extends` joins more than the limit",
    );
}

#[test]
fn a_file_past_the_size_limit_is_not_read_to_its_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    assert!(
        Sources::read(file.path())
            .unwrap_err()
            .to_string()
            .contains("limit of 64 MiB")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_inventory_gives_a_cluster_or_an_error(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, "[-\\[\\]{}:,&*!|>'\"#?+ \n\t\0é€0a]{0,3}"), 1..4)
    ) {
        let mut text = Vec::from_iter(FOUR.replace("1-14", "7-8").replace("1-6", "3").chars());
        for (at, length, insertion) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + length), insertion.chars());
        }
        let Compiled { cluster, diagnostics } = compile(&Sources::from_text(&String::from_iter(text)), Path::new("/state"));
        prop_assert_eq!(cluster.is_none(), diagnostics.errors() > 0);
        prop_assert_eq!(cluster.is_none(), diagnostics.render(false).contains("error: "));
    }
}
