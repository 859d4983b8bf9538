//! `extends`, `files`, `run` and `needs_modules`, and when a build is reused.

use super::Site;
use super::dnf::{PACKAGE, SYSTEM};
use super::tiny::{IMPORTED, KERNELS};

#[test]
fn a_child_keeps_its_parents_work_unless_it_takes_some_back() {
    let site = Site::with_tree("{}");
    site.sh(&[KERNELS, PACKAGE, SYSTEM, "createrepo_c --quiet repo"].concat());
    let build = |child: &str| {
        site.declare(&format!(
            "repos: {{el: {{type: rpm, dir: repo}}}}
images:
  base:
    release: '9'
    repos: [el]
    files: {{/opt/log: \"file\\n\"}}
    run: echo base $KERNEL >>/opt/log; cat /proc/sys/kernel/random/uuid >/opt/once
  child: {{extends: base, {child}}}
"
        ));
        let label = site.run(&["build", "child"]);
        (
            label,
            site.in_newest("cat opt/log"),
            site.in_newest("cat opt/once || :"),
        )
    };
    let (first, log, once) = build("run+: 'echo child $(uname -r) >>/opt/log'");
    assert_eq!(log, "file\nbase 5.2-1.x86_64\nchild 5.2-1.x86_64\n");
    let (_, log, again) = build("");
    assert_eq!((&*log, &again), ("file\nbase 5.2-1.x86_64\n", &once));
    assert_eq!(build("run: 'echo own >>/opt/log'").1, "file\nown\n");
    assert_eq!(build("kernel: 5.1-1").1, "file\nbase 5.1-1.x86_64\n");

    let count = site.listed()["images"].as_array().unwrap().len();
    assert_eq!(build("run+: 'echo child $(uname -r) >>/opt/log'").0, first);
    assert_eq!(site.newest()["hash"], first["child@".len()..]);
    assert_eq!(site.run(&["gc"]).lines().count(), count - 2);
    assert_eq!(site.run(&["build", "child"]), first);
}

fn child_of_an_import(site: &Site, child: &str) {
    site.declare(&format!(
        "images: {{base: {IMPORTED}, child: {{extends: base, {child}}}}}"
    ));
}

#[test]
fn files_are_copied_as_they_are_and_count_as_inputs() {
    let site = Site::with_tree(IMPORTED);
    site.sh(r"mkdir -p overlay/sub outside; printf '${#a[@]}\0\377' >overlay/prolog; chmod 750 overlay/prolog
        chmod 700 overlay/sub; ln -s /etc/shadow overlay/sub/link
        mkdir -p tree$PWD/outside; ln -s $PWD/outside tree/opt/door; ln -s $PWD/outside/file tree/opt/trap");
    child_of_an_import(
        &site,
        "files: {/opt/d: {copy: overlay, owner: ada, group: lab}, /apps: {link: /home/apps}, \
         /opt/door/a: one, /opt/trap: {text: two, mode: '600'}}",
    );
    assert!(site.failure(&["build"]).contains("image import base"));
    site.run(&["import", "base", "tree"]);
    let first = site.run(&["build"]);
    let seen =
        "cmp opt/d/prolog ../../overlay/prolog; stat -c '%a %u:%g' opt/d/prolog opt/d/sub opt/trap
        readlink apps opt/d/sub/link; cat .$(readlink opt/door)/a; ls ../../outside";
    assert_eq!(
        site.in_newest(seen),
        "750 7:8\n700 7:8\n600 0:0\n/home/apps\n/etc/shadow\none"
    );

    site.sh("touch overlay/prolog");
    assert_eq!(site.run(&["build"]), first);
    let mut labels = vec![first];
    for change in [
        "chmod 755 overlay/prolog",
        "echo >>overlay/prolog",
        "touch overlay/new",
    ] {
        site.sh(change);
        labels.push(site.run(&["build"]));
    }
    site.run(&["import", "base", "tree"]);
    labels.push(site.run(&["build"]));
    labels.dedup();
    assert_eq!(labels.len(), 5);
}

#[test]
fn a_build_fails_for_a_secret_a_missing_module_or_its_script() {
    let site = Site::with_tree(IMPORTED);
    site.run(&["import", "base", "tree"]);
    for (child, cause) in [
        ("files: {/etc/munge/munge.key: x}", "it is a munge key"),
        ("files: {/opt/a: {secret: {env: HOME}}}", "no key `secret`"),
        ("files: {/opt/a: {copy: .}}", "the state folder"),
        ("files: {/opt/a: {copy: absent}}", "No such file"),
        ("files: {/opt/a: {text: a, owner: bob}}", "no user \"bob\""),
        ("files: {/usr: {link: /opt}}", "a folder is there"),
        ("files: {/a: {link: /opt}, /a/b: x}", "which is a link"),
        ("files: {/run/a: x}", "cannot write below /run"),
        ("imported: true", "can extend nothing"),
        ("needs_modules: [nvidia]", "6.10 lacks nvidia"),
        ("run: \"false\\ntrue\"", "its `run` failed"),
        ("run: mount -t tmpfs none /opt", "its `run` failed"),
        ("packages: [less]", "need `repos`"),
        ("release: other", "another release"),
    ] {
        child_of_an_import(&site, child);
        let failure = site.failure(&["build"]);
        assert!(failure.contains(cause), "{child}: {failure}");
    }
    assert_eq!(site.listed()["images"].as_array().unwrap().len(), 1);

    child_of_an_import(
        &site,
        "needs_modules: [my-card], run: 'touch /lib/modules/$KERNEL/my_card.ko.xz'",
    );
    site.run(&["build"]);
    let failure = site.failure(&["shell", "child", "--", "sh", "-c", "rm /lib/modules/*/my_*"]);
    assert!(failure.contains("lacks my-card"), "{failure}");
}
