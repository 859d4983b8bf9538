//! `provision image shell`, `diff` and `gc`

use testkit::head::{Head, SITE};
use testkit::succeed;

use super::tiny::IMPORTED;
use super::{PROVISION, Site};
use crate::builds::build_image;

#[test]
fn a_shell_makes_a_new_build_only_if_it_succeeds_and_changes_something() {
    let site = Site::with_tree(IMPORTED);
    let first = site.run(&["import", "base", "tree"]);
    let shell = |script| ["shell", "base", "--", "sh", "-c", script];
    let confined =
        "! mount -t tmpfs none /opt && ! test -w /proc/sys/kernel/hostname && echo confined";
    assert_eq!(site.run(&shell(confined)), "confined");
    assert!(
        site.refusal(&shell("touch /opt/lost; exit 3"))
            .contains("nothing was kept")
    );
    assert!(
        site.refusal(&shell("echo x >/etc/krb5.keytab"))
            .contains("a keytab")
    );
    assert_eq!(site.listed()["images"].as_array().unwrap().len(), 1);

    let second = site.run(&shell(
        "touch /opt/new; rm /boot/vmlinuz-6.9; chmod 600 /etc/shadow",
    ));
    assert_eq!(site.newest()["parent"], first["base@".len()..]);
    let differences = site.run(&["diff", &first, &second]);
    let differences = differences
        .lines()
        .filter(|line| !line.ends_with("/unpacked-size"));
    assert_eq!(
        Vec::from_iter(differences),
        ["- /boot/vmlinuz-6.9", "~ /etc/shadow", "+ /opt/new"]
    );
}

#[test]
fn gc_keeps_the_newest_build_pins_and_what_a_node_is_armed_for() {
    let mut head = Head::stopped(SITE);
    let [unused, pinned, armed] = [(); 3].map(|()| build_image(&head).hash);
    head.start();
    head.run("install n01 --yes --no-power");
    let newest = build_image(&head).hash;
    head.write(
        "site.yaml",
        SITE.replace("image: base,", &format!("image: base@{},", &pinned[..12])),
    );

    let before = head.run("image list");
    assert_eq!(
        head.run("image gc --dry-run").lines().next().unwrap(),
        format!("base@{unused}")
    );
    assert_eq!(head.run("image list"), before);
    head.run("image gc");
    let after = head.run("image list");
    let kept = [&unused, &pinned, &armed, &newest].map(|hash| after.contains(hash));
    assert_eq!(kept, [false, true, true, true]);
}

#[test]
fn gc_keeps_changes_made_by_hand_until_their_build_is_named() {
    let site = Site::with_tree(IMPORTED);
    let first = site.run(&["import", "base", "tree"]);
    let [draft, edited] =
        ["/opt/a", "/opt/b"].map(|file| site.run(&["shell", "base", "--", "touch", file]));
    site.run(&["import", "base", "tree"]);
    assert_eq!(site.run(&["gc"]), format!("{draft}\n{first}"));
    assert_eq!(site.run(&["gc", "--forget", &edited]), edited);
}

#[test]
fn a_shell_never_has_the_admins_terminal() {
    let site = Site::with_tree(IMPORTED);
    site.run(&["import", "base", "tree"]);
    // The seventh field is the controlling terminal, or 0.
    let terminal = "cut -d ' ' -f 7 /proc/self/stat";
    let shell = format!("{PROVISION} image shell base -- {terminal}");
    let session = format!("{terminal}; {shell} 2>/dev/null; {shell} </dev/null 2>/dev/null");
    let mut script = site.command("script");
    let printed = succeed(script.args(["--quiet", "--return", "--command", &session, "/dev/null"]));
    let numbers = printed
        .split(|c: char| !c.is_ascii_digit())
        .filter(|word| !word.is_empty());
    let [admins, own, none] = Vec::from_iter(numbers)[..] else {
        panic!("{printed:?}");
    };
    assert!(
        admins != "0" && ![admins, "0"].contains(&own) && none == "0",
        "{printed:?}"
    );
}
