//! One image for several processors.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::dnf::{PACKAGE, SYSTEM};
use super::tiny::{IMPORTED, KERNELS};
use super::{PROVISION, Site};

const SYSTEMS: &str = "
systems:
  intel: {installer: image, image: base, arch: x86_64}
  arm: {installer: image, image: base, arch: aarch64}
";

/// Writes an aarch64 program that ends with status 42.
fn write_arm_program(site: &Site, path: &str) {
    const START: u64 = 0x40_0000;
    let mut elf = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // The file's header, the header of its one segment, and `mov x0, 42; mov x8, 93; svc 0`.
    #[rustfmt::skip]
    let fields: [(u64, usize); 24] = [
        (2, 2), (183, 2), (1, 4), (START + 120, 8), (64, 8), (0, 8), (0, 4), (64, 2), (56, 2), (1, 2), (0, 2), (0, 2), (0, 2),
        (1, 4), (5, 4), (0, 8), (START, 8), (START, 8), (132, 8), (132, 8), (0x1_0000, 8),
        (0xd280_0540, 4), (0xd280_0ba8, 4), (0xd400_0001, 4),
    ];
    for (value, size) in fields {
        elf.extend(&value.to_le_bytes()[..size]);
    }
    fs::write(site.path(path), elf).unwrap();
    fs::set_permissions(site.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn each_processor_gets_its_own_build_and_foreign_programs_run() {
    let site = Site::with_tree("{}");
    write_arm_program(&site, "answer");
    let tools = r#"
        arch=x86_64; package tool 1
        mkdir -p files/opt; cp answer files/opt/
        arch=aarch64; package tool 1 '' '%post
/opt/answer; echo $? >/opt/log'
        createrepo_c --quiet repo"#;
    site.sh(&[KERNELS, PACKAGE, SYSTEM, tools].concat());
    site.declare(&format!(
        "repos: {{el: {{type: rpm, dir: repo}}}}
images: {{base: {{release: '9', repos: [el], packages: [tool], run: '/opt/answer || echo $? >>/opt/log'}}}}{SYSTEMS}"
    ));
    let registered =
        || site.sh("unshare --mount sh -c 'mount -t binfmt_misc none tree/opt; ls tree/opt'");
    let before = registered();
    let labels = site.run(&["build"]);
    let [intel, arm] = Vec::from_iter(labels.lines())[..] else {
        panic!("{labels}");
    };
    assert_eq!(site.newest()["packages"]["tool.aarch64"], "1-1");
    assert_eq!(site.in_newest("cat opt/log"), "42\n42\n");
    assert_eq!(registered(), before);
    assert_eq!(site.run(&["build", "--arch", "x86_64"]), intel);
    assert_eq!(site.run(&["gc"]), "");
    assert!(site.run(&["diff", intel, arm]).contains("+ tool.aarch64"));

    assert!(
        site.failure(&["shell", "base", "--", "true"])
            .contains("--arch")
    );
    let script = "/opt/answer; echo $? >/opt/new";
    site.run(&[
        "shell", "base", "--arch", "aarch64", "--", "sh", "-c", script,
    ]);
    assert_eq!(site.in_newest("cat opt/new"), "42\n");
    assert!(
        site.run(&["diff", "base", "--arch", "aarch64"])
            .contains("+ /opt/new")
    );
    assert!(
        site.failure(&["diff", "base", "--arch", "x86_64"])
            .contains("the first build")
    );
    assert!(
        site.failure(&["diff", arm, "--arch", "x86_64"])
            .contains("built for aarch64")
    );
    assert_eq!(site.run(&["gc"]), arm);
}

const ARCHIVE: &str = r#"
mkdir -p oci/blobs/sha256; echo '{"imageLayoutVersion": "1.0.0"}' >oci/oci-layout
blob() { sum=$(sha256sum <$1 | cut -c-64); cp $1 oci/blobs/sha256/$sum; echo "\"digest\": \"sha256:$sum\""; }
tar -C tree -cf lower.tar .; tar -C arm -cf upper.tar usr
echo "{\"layers\": [{$(blob lower.tar)}]}" >amd64
echo "{\"layers\": [{$(blob lower.tar)}, {$(blob upper.tar)}]}" >arm64
echo '{"layers": []}' | tee s390x >unknown
list=; for name in s390x arm64 unknown amd64; do list="$list,{$(blob $name), \"platform\": {\"architecture\": \"$name\"}}"; done
echo "{\"manifests\": [${list#,}]}" >list
echo "{\"manifests\": [{$(blob list)}]}" >oci/index.json
"#;

#[test]
fn an_import_takes_each_needed_image_and_knows_its_processor() {
    let site = Site::with_tree(IMPORTED);
    site.sh("mkdir -p arm/usr/lib/systemd");
    write_arm_program(&site, "arm/usr/lib/systemd/systemd");
    site.sh(ARCHIVE);
    site.declare(&format!("images: {{base: {IMPORTED}}}{SYSTEMS}"));
    site.run(&["import", "base", "oci"]);
    site.sh("cp -a arm/usr tree/");
    site.run(&["import", "base", "tree"]);
    let listed = site.listed();
    let arches = listed["images"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["arch"]);
    assert_eq!(Vec::from_iter(arches), ["x86_64", "aarch64", "aarch64"]);
    for (source, cause) in [
        ("tree", "it is for aarch64"),
        ("oci", "none says that it is for ppc64le"),
    ] {
        let failure = site.failure(&["import", "base", source, "--arch", "ppc64le"]);
        assert!(failure.contains(cause), "{failure}");
    }
}

#[test]
fn check_refuses_what_cannot_be_built_or_started_from_a_disk() {
    let site = Site::with_image("{}");
    for (arch, cause) in [
        ("ppc64", "there are no images for ppc64"),
        ("ppc64le", "ppc64le cannot start from a disk"),
    ] {
        site.declare(&format!(
            "images: {{base: {{release: bookworm}}}}
systems: {{s: {{installer: image, image: base, arch: {arch}}}}}
nodes: {{n1: {{address: 10.10.0.11, system: s}}}}"
        ));
        let output = site.command(PROVISION).arg("check").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && said.contains(cause), "{said}");
    }
}
