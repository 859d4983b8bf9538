//! `provision image shell`, `diff` and `gc`

use super::Site;
use super::tiny::IMPORTED;
use crate::support::head::{Head, SITE};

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
    let [unused, pinned, armed] = [(); 3].map(|()| head.build_image().hash);
    head.start();
    head.run("install n01 --yes --no-power");
    let newest = head.build_image().hash;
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
