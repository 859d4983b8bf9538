//! What an install decides, before it erases, about a root that may not fit in memory.

use std::fs;

use provision::image::Images;
use sha2::{Digest, Sha256};
use testkit::head::{Head, IMAGE_PART, SITE};
use testkit::simulators::blade::HEAD_URL;

use super::head::answer;
use super::{FAIL, assert_refused, outcome, shell_with};

/// Runs `script` with these lines in `/extras`, and prints the parts that it would mount.
fn run(extras: &str, script: &str) -> Result<String, String> {
    let work = tempfile::tempdir().unwrap();
    fs::write(work.path().join("extras"), extras).unwrap();
    let files = [
        "http.sh",
        "swarm.sh",
        "tools.sh",
        "window.sh",
        "layout.sh",
        "staging.sh",
    ];
    let start = r#"extras=$WORK/extras; step() { :; }; mount_part() { echo "$@"; }"#;
    let mut shell = shell_with(&files, &format!("{FAIL}{start}\n{script}"));
    outcome(shell.env("WORK", work.path()))
}

#[test]
fn a_root_is_staged_only_where_memory_is_too_small_and_the_build_has_an_excerpt() {
    let excerpt = "disk-drivers d1 9\nexcerpt e2 209715200\n";
    let with = |free_mib: u32, extras, function| {
        let start = "ROOT_SIZE=$((2000 * mib)) ROOT_SHA256=r3";
        let free = format!("free_kib() {{ echo {}; }}", free_mib * 1024);
        run(extras, &format!("{start}; {free}; {function}"))
    };
    let whole = with(2300, excerpt, "open_image; echo $is_staged");
    assert_eq!(whole.unwrap(), "root r3 2097152000");
    let staged = with(2100, excerpt, "open_image; echo $is_staged").unwrap();
    assert!(staged.ends_with("\nexcerpt e2 209715200\nyes"), "{staged}");
    assert_refused(
        with(300, excerpt, "open_image"),
        &["even staged", "has 300 MiB", "Nothing was erased"],
    );
    assert_refused(
        with(2100, "", "open_image"),
        &[
            "has 2100 MiB",
            "`provision image build`",
            "Nothing was erased",
        ],
    );
    // As a diskless node does.
    assert_refused(
        with(2100, excerpt, "fetch_root"),
        &["the image needs", "has 2100 MiB"],
    );
}

#[test]
fn a_node_with_just_room_for_the_root_goes_on_without_the_engine() {
    let with = |spare_mib: u32, script: &str| {
        let free = format!("free_kib() {{ echo {}; }}", (2000 + spare_mib) * 1024);
        let start = "ROOT_SIZE=$((2000 * mib)) ROOT_SHA256=r3 ROOT_URL=h/images/1/root WINDOW=w";
        run("", &format!("{start}; {free}; {script}"))
    };
    // As in a netboot, the disk tools are yet to come.
    let install = with(128, "tools_mib() { echo 64; }; open_image");
    assert_eq!(install.unwrap(), "root r3 2097152000");
    assert_eq!(with(128, "fetch_root").unwrap(), "root r3 2097152000");

    let fetch = r#"fetch() { echo torrent >"$2"; : >"$WORK/headers"; }
        load_engine() { http_error=asked; false; }; download() { :; }; verify_part() { :; }
        fetch_part disk-drivers "$WORK/part" d1"#;
    testkit::has(&with(128, fetch).unwrap(), "no room for the engine");
    testkit::has(&with(188, fetch).unwrap(), "no engine: asked");
}

#[test]
fn one_file_system_must_hold_both_the_staged_root_and_all_that_it_unpacks_to() {
    let room = |root_mib: u32, usr_mib: u32| {
        let script = format!(
            "is_staged=yes ROOT_SIZE=$((400 * mib)) system_bytes=0 largest_bytes=0
            plan_filesystem / $(({root_mib} * mib)) ext4
            plan_filesystem swap $((9000 * mib)) swap
            plan_filesystem /usr $(({usr_mib} * mib)) ext4
            keep=keep; plan_filesystem /scratch $((9000 * mib)) ext4
            check_staging_room $((800 * mib)); echo $largest_mount"
        );
        run("", &script)
    };
    assert_eq!(room(1400, 100).unwrap(), "/");
    assert_eq!(room(1000, 4000).unwrap(), "/usr");
    assert_refused(
        room(1390, 1000),
        &["make / larger by 10 MiB", "Nothing was erased"],
    );
}

fn verify(url: &str, text: &str) -> Result<String, String> {
    let (sha256, size) = (hex::encode(Sha256::digest(text)), text.len());
    let root = format!("ROOT_URL={url} ROOT_SHA256={sha256} ROOT_SIZE={size}");
    run(
        "",
        &format!("{root} is_staged=yes slice_bytes=5; verify_staged_root"),
    )
}

#[test]
fn a_staged_root_is_verified_in_slices_from_the_head() {
    let head = Head::serving(SITE);
    let hash = &Images::new(&head.path("state")).list().unwrap()[0].hash;
    let verify = |part, text: &str| {
        (head.nodes).run(|| verify(&format!("{HEAD_URL}/images/{hash}/{part}"), text))
    };
    verify("root", IMAGE_PART).unwrap();
    assert_refused(
        verify("root", &IMAGE_PART.to_uppercase()),
        &["was damaged", "Nothing was erased"],
    );
    assert_refused(
        verify("excerpt", IMAGE_PART),
        &["answered 404", "Nothing was erased"],
    );
}

#[test]
fn a_slice_that_breaks_off_is_fetched_again() {
    let broken = answer(206, "fgh").replace("fgh", "f");
    let answers = vec![answer(206, "abcde"), broken, answer(206, "fgh")];
    let head = super::head::Head::answering(answers);
    (head
        .netns
        .run(|| verify("http://127.0.0.1/root", "abcdefgh")))
    .unwrap();
    testkit::has(&head.requests()[2], "Range: bytes=5-9");
}
