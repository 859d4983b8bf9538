//! `provision image import`

use std::fs::{self, File};

use tar::{Builder, EntryType, Header};
use testkit::succeed;

use super::tiny::IMPORTED;
use super::{PROVISION, Site};

const LAYERS: &str = "
mkdir -p tree/opt/emptied/deep upper/opt/emptied/deep
touch tree/opt/gone tree/opt/kept tree/opt/emptied/old tree/opt/emptied/deep/old
touch upper/opt/.wh.gone upper/opt/emptied/deep/new upper/opt/emptied/.wh..wh..opq
tar -C tree -czf lower.tar .
tar -C upper --zstd -cf upper.tar opt/emptied/deep/new opt/emptied/.wh..wh..opq opt/.wh.gone
";
const OCI: &str = r#"
mkdir -p oci/blobs/sha256; echo '{"imageLayoutVersion": "1.0.0"}' >oci/oci-layout
blob() { sum=$(sha256sum <$1 | cut -c-64); cp $1 oci/blobs/sha256/$sum; echo "{\"digest\": \"sha256:$sum\"}"; }
echo "{\"layers\": [$(blob lower.tar), $(blob upper.tar)]}" >manifest
echo "{\"manifests\": [$(blob manifest), {\"platform\": {\"architecture\": \"arm64\"}}]}" >oci/index.json
tar -C oci -cf oci.tar .
"#;
const DOCKER: &str = r#"
echo '[{"Layers": ["lower.tar", "upper.tar"]}]' >manifest.json
tar -cf docker.tar manifest.json lower.tar upper.tar
"#;

#[test]
fn a_folder_and_a_tarball_give_the_same_image_with_our_agent_and_the_newest_kernel() {
    let site = Site::with_tree(IMPORTED);
    site.sh(
        "echo other >tree/etc/hostname; cd tree/opt; echo a >a; ln a b; chown 7:8 a; chmod 4750 a",
    );
    site.sh("tar --numeric-owner -czf tree.tgz tree");
    assert!(
        site.refusal(&["build", "base"])
            .contains("image import base")
    );
    site.run(&["import", "base", "tree"]);
    let second = site.run(&["import", "base", "tree.tgz"]);
    let seen = "cat ../kernel; stat -c '%a %u:%g %h' opt/b; test -x usr/lib/provision/agent; test ! -e etc/hostname";
    assert_eq!(site.in_newest(seen), "new\n4750 7:8 2\n");
    let differences = site.run(&["diff", "base"]);
    assert!(
        differences
            .lines()
            .all(|line| line.ends_with("/unpacked-size")),
        "{differences}"
    );
    assert_eq!(site.run(&["build", "base", "--force"]), second);
}

#[test]
fn container_layers_are_applied_with_their_whiteouts_and_checked() {
    let site = Site::with_tree(IMPORTED);
    site.sh(&[LAYERS, OCI, DOCKER].concat());
    for archive in ["oci.tar", "docker.tar"] {
        site.run(&["import", "base", archive]);
        let files = site.in_newest("find opt -type f | sort");
        assert_eq!(files, "opt/emptied/deep/new\nopt/kept\n", "{archive}");
    }
    site.sh("echo >>oci/blobs/sha256/$(sha256sum <upper.tar | cut -c-64); head -c 9999 lower.tar >short");
    assert!(
        site.refusal(&["import", "base", "oci"])
            .contains("checksum")
    );
    assert!(
        site.refusal(&["import", "base", "site.yaml"])
            .contains("not a tar archive")
    );
    site.refusal(&["import", "base", "short"]);
    assert_eq!(site.listed()["images"].as_array().unwrap().len(), 2);
}

#[test]
fn no_path_or_link_of_an_import_reaches_outside_its_tree() {
    let site = Site::with_tree(IMPORTED);
    site.sh("mkdir outside; echo mine >outside/file");
    let outside = site.path("outside").display().to_string();
    let file = format!("{outside}/file");
    let link = (EntryType::Symlink, "door", &*outside);
    for (entries, why) in [
        (
            vec![(EntryType::Regular, "../../../../outside/file", "")],
            "`..`",
        ),
        (vec![(EntryType::Regular, &*file, "")], "it lacks"),
        (
            vec![link, (EntryType::Regular, "door/file", "")],
            "cannot unpack",
        ),
        (
            vec![link, (EntryType::Regular, "door/.wh.file", "")],
            "it lacks",
        ),
        (vec![(EntryType::Link, "copy", &*file)], "it links to"),
    ] {
        let mut archive = Builder::new(File::create(site.path("bad.tar")).unwrap());
        for (kind, path, target) in entries {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_uid(0);
            header.set_gid(0);
            header.set_cksum();
            archive.append(&header, &[][..]).unwrap();
        }
        archive.finish().unwrap();
        let refusal = site.refusal(&["import", "base", "bad.tar"]);
        assert!(refusal.contains(why), "{refusal}");
    }
    site.sh(&format!(
        "ln -s {outside} tree/usr/lib/provision; ln -s {outside} tree/run"
    ));
    site.refusal(&["import", "base", "tree"]);
    assert_eq!(site.sh("ls outside; cat outside/file"), "file\nmine\n");
}

#[test]
fn secrets_are_refused_by_name_or_scrubbed_from_the_copy() {
    let site = Site::with_tree(IMPORTED);
    site.sh("cd tree; mkdir etc/munge etc/ssh; echo 'root:$6$s$SECRET:1::::::' >etc/shadow
        for file in munge/munge.key ssh/ssh_host_rsa_key krb5.keytab; do echo SECRET >etc/$file; done
        ln etc/munge/munge.key opt/copy");
    let refusal = site.refusal(&["import", "base", "tree"]);
    for name in [
        "/etc/munge/munge.key",
        "/etc/ssh/ssh_host_rsa_key",
        "/etc/krb5.keytab",
        "/etc/shadow",
        "--scrub",
    ] {
        assert!(refusal.contains(name), "{refusal}");
    }
    site.run(&["import", "base", "tree", "--scrub"]);
    assert_eq!(
        site.in_newest("grep -r SECRET etc opt || cat etc/shadow"),
        "root:*:1::::::\n"
    );
    assert_eq!(site.sh("cat tree/opt/copy"), "SECRET\n");
}

#[test]
fn all_that_an_import_lacks_is_listed() {
    let site = Site::with_tree(IMPORTED);
    site.sh("rm tree/boot/* tree/usr/bin/sshd");
    let inventory = fs::read_to_string(site.path("site.yaml")).unwrap();
    let inventory = inventory.replace("10.10.0.11", "10.10.0.11, system: s")
        + "systems: {s: {installer: image, image: base, arch: x86_64}}\n";
    fs::write(site.path("site.yaml"), inventory).unwrap();
    let refusal = site.refusal(&["import", "base", "tree"]);
    for lack in [
        "a kernel with its modules, sshd",
        "`boot: disk`",
        "dracut or update-initramfs",
    ] {
        assert!(refusal.contains(lack), "{refusal}");
    }
}

#[test]
fn a_tarball_that_was_cut_between_two_files_is_refused() {
    let site = Site::with_tree(IMPORTED);
    site.sh("tar -C tree -b 1 -cf cut.tar .; truncate -s -1024 cut.tar");
    assert!(
        site.refusal(&["import", "base", "cut.tar"])
            .contains("cut short")
    );
}

const ACLS: &str = r#"
cd tree/opt; mkdir shared; touch 'a "*\' shared/old; chown 5 shared
setfacl -m u:10:rw a*; setfacl -m u:7:---,d:g:8:rwx shared; setfacl -m u:7:--- shared/old
cd ..; mkdir -p proc run/lock ' odd'; setfacl -m u:7:rx proc run/lock ' odd'
"#;
const ACL_TOOLS: &str =
    "cp /usr/bin/[gs]etfacl tree/usr/bin/; cp -L /lib/*/libacl.so.1 tree/usr/lib/";

#[test]
fn acls_are_listed_for_the_node_and_outlive_a_shell() {
    let site = Site::with_tree(IMPORTED);
    site.sh(ACLS);
    site.sh("mkdir -p state; setfacl -m d:u:9:rwx state");
    let refusal = site.refusal(&["import", "base", "tree"]);
    assert!(refusal.contains("add the package `acl`"), "{refusal}");

    site.sh(ACL_TOOLS);
    let list = "find opt etc/shadow -print0 | sort -z | xargs -0 getfacl -n";
    let restore = "setfacl -Rb .; setfacl --restore usr/lib/provision/acls";
    let as_booted = || site.in_newest(&format!("{restore}; {list}"));
    site.run(&["import", "base", "tree"]);
    assert_eq!(as_booted(), site.sh(&format!("cd tree; {list}")));

    let listed = site.in_newest("grep '^# file' usr/lib/provision/acls");
    assert_eq!(listed.lines().count(), 4, "{listed}");

    let change = "chmod 640 /opt/a*; touch /opt/shared/new";
    site.run(&["shell", "base", "--", "sh", "-c", change]);
    let changed = site.sh(&format!("chroot tree sh -c '{change}'; cd tree; {list}"));
    assert_eq!(as_booted(), changed);
}

#[test]
fn an_archive_brings_its_attributes_and_acls_and_leaves_its_labels() {
    let site = Site::with_tree(IMPORTED);
    site.sh(&[ACL_TOOLS, ACLS].join("\n"));
    site.sh(
        "cd tree; mkdir -p var/log/journal; setfacl -m g:10:rx var/log/journal; touch opt/b
        setcap cap_dac_override,cap_fowner=p opt/b; setfattr -n user.note -v kept opt/b
        setfattr -n security.selinux -v system_u:object_r:container_file_t:s0 opt/b
        echo 'root:!unprovisioned:1::::::' >etc/shadow; cp /etc/passwd /etc/group etc/",
    );
    let list = "find opt -print0 | sort -z | xargs -0 getfacl -n";
    for flags in [
        "--acls --xattrs --xattrs-exclude='system.*'",
        "--xattrs --xattrs-include='*'",
    ] {
        site.sh(&format!("tar {flags} -cf tree.tar tree"));
        site.run(&["import", "base", "tree.tar"]);
        let seen = site.in_newest("getcap opt/b; getfattr --only-values -n user.note opt/b");
        assert_eq!(seen, "opt/b cap_dac_override,cap_fowner=p\nkept");
        assert_eq!(
            site.in_newest(&format!("setfacl --restore usr/lib/provision/acls; {list}")),
            site.sh(&format!("cd tree; {list}"))
        );
    }
    site.run(&["import", "base", "tree"]);

    site.sh("truncate -s 1M tree/opt/holes; tar --sparse --format=pax -cf tree.tar tree");
    let refusal = site.refusal(&["import", "base", "tree.tar"]);
    assert!(refusal.contains("import that folder"), "{refusal}");
}

#[test]
fn a_head_of_red_hats_family_is_told_what_dnf_must_install() {
    let site = Site::with_tree(IMPORTED);
    let script = format!(
        r#"printf 'ID="rocky"\nID_LIKE="rhel centos fedora"\n' >os-release; mount --bind os-release /etc/os-release
        for program in mksquashfs unsquashfs xz; do mount --bind /dev/null /usr/bin/$program; done
        ! {PROVISION} image import base tree 2>&1"#
    );
    let said = succeed(
        site.command("unshare")
            .args(["--mount", "sh", "-ec", &script]),
    );
    assert!(
        said.contains("run `dnf install xz squashfs-tools`"),
        "{said}"
    );
}
