//! `copy` and `link` among a node's `files`.

use std::fs;

use testkit::head::Head;

use super::{Running, site};
use crate::installers::assert_has;
use crate::mirror::packages::shell;

const FILES: &str = "files:
  /srv/site: {copy: overlay, restart: [cron]}
  /etc/one: {copy: overlay/prolog, mode: 0700}
  /srv/apps: {link: /home/apps}";

const OVERLAY: &str = r#"mkdir -p empty 'a b/deep'
printf 'echo ${#a[@]} {{ x }} {%% y' >prolog
printf '\0\377\r\n' >'a b/deep/bin'
for name in "it's \$(x) *" '-n\c ' .hidden é; do : >"./$name"; done
ln -s ../site.yaml outside
ln -s -- -nowhere dangling
chmod 4755 prolog; chmod 750 'a b'; chmod 1777 empty; chmod 600 .hidden"#;

const LIST: &str =
    "find . -printf '%y %m %p %l|\\n' | LC_ALL=C sort; cat prolog 'a b/deep/bin' | cksum";

fn head() -> Head {
    let head = Head::stopped(&site(FILES));
    shell(&head.path("overlay"), OVERLAY);
    head
}

fn listing(head: &Head) -> String {
    shell(&head.path("overlay"), LIST).trim_end().to_owned()
}

#[test]
fn a_node_gets_the_copy_that_was_applied_and_loses_only_that() {
    let mut head = head();
    head.start();
    let node = Running::install(&head);
    assert_eq!(node.sync(), "", "the install left something undone");
    assert_eq!(node.status(), "current");
    assert_eq!(node.sh(&format!("cd /srv/site; {LIST}")), listing(&head));
    assert_eq!(
        node.sh("stat -c %a /etc/one; readlink /srv/apps"),
        "700\n/home/apps"
    );

    head.write("overlay/prolog", "new\n");
    fs::remove_dir_all(head.path("overlay/a b")).unwrap();
    node.sh("echo edited >/srv/site/prolog");
    node.reboot();
    node.sh("grep -qF '{{ x }}' /srv/site/prolog");
    assert_has(&head.warnings(), &["differs from the inventory in service"]);
    assert_has(&head.run("plan"), &["/srv/site/prolog", "+new"]);
    assert_has(&node.change(FILES), &["restart cron"]);
    assert_eq!(node.sh("test ! -e '/srv/site/a b'; cat /etc/one"), "new");
    head.run("apply --rollback");
    node.sync();
    node.sh("test -s '/srv/site/a b/deep/bin'; touch /srv/site/empty/mine");

    node.change("timezone: Etc/UTC");
    assert_eq!(node.status(), "current");
    assert_eq!(
        node.sh("test ! -e /etc/one; find /srv"),
        "/srv\n/srv/site\n/srv/site/empty\n/srv/site/empty/mine"
    );
}

#[test]
fn a_link_takes_the_place_of_an_empty_folder_and_of_no_other() {
    let head = Head::serving(&site("timezone: Etc/UTC"));
    shell(&head.path("open"), "chmod 777 .");
    let node = Running::install(&head);
    node.sh("mkdir -m 710 /srv/empty /srv/full /srv/own; echo mine >/srv/full/data");
    node.change("files: {/srv/empty: {link: /a}, /srv/full: {link: /b}, /srv/own: {copy: open}}");
    assert_eq!(
        node.status(),
        "failed: cannot make /srv/full a link: it is a folder that is not empty"
    );
    assert_eq!(
        node.sh("readlink /srv/empty; stat -c %a /srv/own"),
        "/a\n710"
    );
    node.change("timezone: Etc/UTC");
    assert_eq!(node.status(), "current");
    assert_eq!(
        node.sh("stat -c %A /srv/* | uniq; cat /srv/full/data"),
        "drwx--x---\nmine"
    );
}

#[test]
fn check_refuses_a_copy_that_would_give_away_a_secret_or_cannot_work() {
    let head = head();
    head.write("keys/tab", "secret");
    head.write("etc/provision/url", "x");
    shell(
        &head.path("."),
        "ln -s keys alias; mkdir pipes; mkfifo pipes/one; truncate -s 17M large",
    );
    let check = |files: &str, status| {
        let secret = "/etc/tab: {secret: {file: keys/tab}}";
        let settings = format!("mounts: {{/srv/a/empty: 'nfs:/a'}}\nfiles: {{{secret}, {files}}}");
        head.write("site.yaml", site(&settings));
        head.messages("check", status)
    };
    assert_has(&check("/srv/b: {copy: none}", 0), &["none does not exist"]);
    for (files, error) in [
        ("/srv/b: {copy: .}", "what is in the state folder"),
        (
            "/srv/b: {copy: state/images}",
            "what is in the state folder",
        ),
        ("/srv/b: {copy: alias}", "would give nodes the secret file"),
        (
            "/srv/b: {copy: keys/tab}",
            "would give nodes the secret file",
        ),
        ("/srv/b: {copy: pipes}", "is not a file, a folder or a link"),
        ("/srv/b: {copy: large}", "more than 16 MiB"),
        ("/etc: {copy: etc}", "cannot write below /etc/provision"),
        ("/srv/a: {copy: overlay}", "cannot write below /srv/a/empty"),
        (
            "/srv/b: {copy: overlay}, /srv/b/outside/x: y",
            "which it makes a link",
        ),
        ("/srv/b: {link: /c}, /srv/b/x: y", "which it makes a link"),
        ("/srv/b: {link: /c, mode: 644}", "cannot have a `mode`"),
        ("/srv/b: {link: /c, copy: overlay}", "needs exactly one of"),
    ] {
        assert_has(&check(files, 1), &[error]);
    }
}

#[test]
fn a_copy_that_has_gone_takes_nothing_from_a_node() {
    let mut head = head();
    head.start();
    let node = Running::install(&head);
    node.sync();
    fs::remove_dir_all(head.path("overlay")).unwrap();
    node.change(FILES);
    assert_has(
        &node.status(),
        &["failed", "did not exist when the inventory was applied"],
    );
    node.sh("test -s /srv/site/prolog");
}

#[test]
fn a_restore_brings_back_what_was_copied() {
    let mut head = head();
    head.start();
    let (before, backup) = (listing(&head), head.path("backup"));
    head.messages(&format!("backup {}", backup.display()), 0);
    head.kill();
    shell(&head.path("."), "rm -r state overlay site.yaml");
    head.messages(&format!("restore {}", backup.display()), 0);
    assert_eq!(listing(&head), before);
}
