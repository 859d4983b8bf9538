//! NODES on the command line.

use super::*;

fn select(expression: &str) -> Result<String, String> {
    let overrides = "overrides:\n  r1c1b03: {absent: true}\n  r1c1b04: {features: [js20, gpu]}";
    let cluster = cluster(&FOUR.replace("overrides:", overrides));
    let nodes = cluster.select(expression, &|node| {
        (node.slot == Some(1)).then_some("ready")
    });
    let nodes = nodes.map_err(|error| error.to_string())?;
    Ok(crate::nodeset::fold(nodes.iter().map(|node| &*node.name)))
}

#[test]
fn names_groups_and_operators() {
    for (expression, nodes) in [
        ("@r1c2!r1c2b07", "r1c2b[01-06,08-14]"),
        ("@rack:[2-3]&@state:ready", "r[2-3]c[1-6]b01"),
        ("@chassis:r3c[1-2]^r3c[2-3]b*", "r3c[1,3]b[01-14]"),
        ("@profile:js20&@feature:myrinet&r?c6b14", "r[1-3]c6b14"),
        ("@gpu", "r1c1b04"),
        ("R1C1B01.four.test", "r1c1b01"),
        ("r1c1b[02-04]", "r1c1b[02,04]"),
        ("@state:failed", ""),
    ] {
        assert_eq!(select(expression).as_deref(), Ok(nodes), "{expression}");
    }
}

#[test]
fn an_unknown_name_is_an_error_with_a_way_forward() {
    for (expression, error) in [
        (
            "r1c1b7",
            "there is no node `r1c1b7`; did you mean `r1c1b07`?",
        ),
        ("@r1c1!r1c1b[14-16]", "there is no node `r1c1b[15-16]`"),
        ("r1c1", "write `@r1c1`"),
        ("x*", "no node matches `x*`"),
        ("@rack:9", "there is no rack `9`; choose from [1-3]"),
        ("@state:raedy", "did you mean `ready`?"),
        ("@myrnet", "did you mean `myrinet`?"),
        ("@chasis:r1c1", "did you mean `chassis`?"),
        ("@js20", "write `@profile:js20` or `@feature:js20`"),
        ("", "a name is missing"),
    ] {
        let message = select(expression).unwrap_err();
        assert!(message.contains(error), "{expression}: {message}");
    }
}
