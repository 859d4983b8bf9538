//! Repos that are odd or partly bad, and that apt or dnf takes all the same.

use std::fs;

use testkit::has;

use super::apt::apt_install;
use super::choices::{publish, release};
use super::dnf::{dnf_install, tree};
use super::packages::{Signer, deb, publish_rpms, rpm, sha256, shell};
use super::site::{Site, inventory};
use super::upstream::{Fault, UPSTREAM};

const FLAT: &str = "flat: {type: deb, url: 'UP/flat', suites: ./}";
const EL: &str = "el: {type: rpm, url: 'UP/el'}";

#[test]
fn every_form_of_an_index_that_apt_reads_is_read() {
    let site = Site::serving(FLAT, "flat");
    let folder = site.path("upstream/flat");
    for (version, (fields, make)) in [
        ("", "bzip2 Packages"),
        ("", "xz --format=lzma Packages"),
        ("", "lz4 -q --rm Packages Packages.lz4"),
        ("", "gzip Packages; head -c 100 /dev/zero >>Packages.gz"),
        ("", "head -n 2 Packages | gzip >Packages.gz; tail -n +3 Packages | gzip >>Packages.gz; rm Packages"),
        ("", "mv Packages Packages.gz"),
        ("", "echo damaged >Packages.xz"),
        ("", r"sed -i 's/^Maintainer: .*/Maintainer: \xe9/; s/^Filename/filename/' Packages"),
        ("Label: one\nstray\nOrigin: two\n", ":"),
    ]
    .into_iter()
    .enumerate()
    {
        shell(&folder, "rm -f *");
        deb(&folder, "tool", &version.to_string(), "amd64");
        // apt wants the plain index listed, even where it is absent.
        shell(&folder, &format!("dpkg-scanpackages . >Packages; cp Packages .plain; {make}"));
        shell(&folder, "if [ -e Packages ]; then rm .plain; else cp .plain Packages; fi");
        release(&folder, fields);
        shell(&folder, "[ ! -e .plain ] || rm .plain Packages");
        site.sync("");
        assert_eq!(apt_install(&site, "tool"), format!("{version}\n"), "{make}");
    }
}

#[test]
fn a_repo_needs_no_release_unless_it_has_a_key() {
    let site = Site::serving(FLAT, "flat");
    deb(&site.path("upstream/flat"), "tool", "1", "amd64");
    shell(
        &site.path("upstream/flat"),
        "dpkg-scanpackages . | gzip >Packages.gz",
    );
    assert_eq!(apt_install(&site, "tool"), "1\n");
    deb(&site.path("upstream/flat"), "tool", "2", "amd64");
    shell(
        &site.path("upstream/flat"),
        "dpkg-scanpackages . | gzip >Packages.gz; echo 'Label: by hand' >Release",
    );
    site.sync("");
    assert_eq!(apt_install(&site, "tool"), "2\n");
    fs::remove_file(site.path("upstream/flat/Release")).unwrap();
    site.write("key.asc", Signer::new().public_key());
    site.write(
        "site.yaml",
        inventory(&FLAT.replace('}', ", key: key.asc}"), "flat"),
    );
    has(
        &site.messages("mirror sync", 1),
        "no `InRelease` or `Release`",
    );
}

#[test]
fn bad_indexes_and_records_that_nodes_do_without_are_left_out() {
    let site = Site::serving("debian: {type: deb, url: 'UP/debian'}", "debian");
    let (archive, suite) = (
        site.path("upstream/debian"),
        site.path("upstream/debian/dists/bookworm"),
    );
    deb(&archive.join("pool/bookworm/main"), "tool", "1", "amd64");
    deb(
        &archive.join("pool/bookworm/contrib"),
        "extra",
        "1",
        "amd64",
    );
    publish(&archive, "bookworm", "amd64", "");
    let udebs = "main/debian-installer/binary-amd64";
    shell(&suite, &format!(
        "mkdir -p {udebs}; echo one >{udebs}/Packages
         printf 'Package: weak\\nVersion: 1\\nArchitecture: all\\nFilename: weak.deb\\nSize: 1\\n' >>main/binary-amd64/Packages"
    ));
    release(&suite, "");
    shell(
        &suite,
        &format!("echo two >{udebs}/Packages; rm -r contrib"),
    );
    site.upstream
        .set("debian/dists/bookworm/InRelease", Fault::Refuse(500));
    let notes = site.messages("mirror sync", 0);
    has(
        &notes,
        "debian-installer/binary-amd64/Packages does not match",
    );
    has(&notes, "weak.deb has no SHA-1 or SHA-2 checksum");
    assert_eq!(
        site.json("mirror list")["repos"][0]["snapshots"][0]["left_out"]["count"],
        3
    );
    assert_eq!(
        site.get(&format!("debian/dists/bookworm/{udebs}/Packages")),
        Err(404)
    );
    assert_eq!(apt_install(&site, "tool"), "1\n");
}

#[test]
fn files_that_upstream_lacks_or_refuses_block_no_others() {
    let site = Site::serving(FLAT, "");
    let record = |name: &String| {
        site.write(&format!("upstream/flat/{name}"), name);
        format!(
            "Package: {name}\nFilename: {name}\nSHA256: {}\n\n",
            sha256(name)
        )
    };
    let names =
        Vec::from_iter((0..400).map(|at| format!("{}/{at}", if at < 35 { "bad" } else { "good" })));
    site.write(
        "upstream/flat/Packages",
        names.iter().map(record).collect::<String>(),
    );
    site.upstream.set("flat/bad/", Fault::Refuse(500));
    has(&site.messages("mirror sync", 1), "still lacks 35 files");
    assert!(site.json("mirror list")["repos"][0]["current"].is_null());
    site.upstream.set("flat/bad/", Fault::Refuse(404));
    has(
        &site.messages("mirror sync", 1),
        "is current, but not whole",
    );
    site.upstream.stop();
    assert_eq!(site.text("flat/good/399"), "good/399");
}

#[test]
fn every_form_of_rpm_metadata_that_dnf_reads_is_read() {
    let site = Site::serving(EL, "el");
    let folder = site.path("upstream/el");
    for (version, (flags, then)) in [
        ("--checksum sha384 --general-compress-type bz2", ":"),
        ("--checksum md5", ":"),
        ("--database", "rm -f repodata/*other* repodata/*sqlite*"),
        (
            "",
            r"sed -i 's/<size>/<size>1/; s,</timestamp>,.5&,' repodata/repomd.xml",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        rpm(&folder, "tool", &version.to_string());
        publish_rpms(&folder, None, flags);
        shell(&folder, then);
        site.sync("");
        assert_eq!(
            dnf_install(&site, "tool"),
            format!("{version}\n"),
            "{flags}"
        );
    }
    shell(
        &folder,
        "rm repodata/*filelists*; sed -i 's/<checksum type=\"sha256\">./<checksum type=\"sha256\">0/' repodata/repomd.xml",
    );
    has(&site.messages("mirror sync", 1), "repodata/");
}

/// Debian's dnf cannot be the client, since it is built without zchunk.
#[test]
fn a_primary_that_is_there_only_as_zchunk_is_read() {
    let site = Site::serving(EL, "el");
    let folder = site.path("upstream/el");
    site.write(
        "dictionaries/primary.xml.zdict",
        "<package type=\"rpm\">\n  <name>tool</name>",
    );
    for (version, flags) in [
        ("1", "--zck"),
        ("2", "--zck --zck-dict-dir ../../dictionaries"),
    ] {
        let file = rpm(&folder, "tool", version);
        publish_rpms(&folder, None, flags);
        shell(&folder, "rm repodata/*primary.xml.gz");
        site.sync("");
        let served = site.get(&format!("el/tool-{version}-1.noarch.rpm"));
        assert_eq!(served.unwrap(), fs::read(file).unwrap());
    }
}

#[test]
fn a_signature_is_not_passed_on_by_md5() {
    let (signer, site) = (Signer::new(), Site::stopped(EL, "el"));
    rpm(&site.path("upstream/el"), "tool", "1");
    publish_rpms(&site.path("upstream/el"), Some(&signer), "--checksum md5");
    site.write("key.asc", signer.public_key());
    site.write(
        "site.yaml",
        inventory(&EL.replace('}', ", key: key.asc}"), "el"),
    );
    has(&site.messages("mirror sync", 1), "only an MD5 checksum");
}

#[test]
fn packages_that_the_metadata_places_elsewhere_come_from_the_head() {
    let site = Site::serving(EL, "el");
    let (pool, folder) = (site.path("upstream/pool"), site.path("upstream/el"));
    let publish = |version: &str, flags: &str| {
        rpm(&pool, "tool", version);
        shell(
            &folder,
            &format!("rm -rf repodata; createrepo_c -q {flags} --outputdir . ../pool"),
        );
    };
    for (version, flags) in [
        ("1", format!("--baseurl {UPSTREAM}/pool")),
        ("2", "--location-prefix ../pool".into()),
    ] {
        publish(version, &flags);
        site.sync("");
        assert_eq!(dnf_install(&site, "tool"), format!("{version}\n"));
    }
    publish("3", "--baseurl http://127.0.0.1:8098/pool");
    has(&site.messages("mirror sync", 1), "add it to `redirects`");
    shell(
        &folder,
        "cp ../pool/tool-1-1* .
         zcat repodata/*primary.xml.gz | sed '/tool-1-1/s/xml:base=\"[^\"]*\"//' >primary.xml
         modifyrepo_c primary.xml repodata",
    );
    let notes = site.messages("mirror sync el --allow-shrink", 0);
    has(&notes, "add it to `redirects`");
    let primary = shell(
        &site.path(""),
        "find state/mirror/v1/artifacts -type f | xargs zgrep -ah absent/",
    );
    has(&primary, "<location href=\"absent/tool-3-1.noarch.rpm\"/>");

    let signer = Signer::new();
    publish("3", &format!("--baseurl {UPSTREAM}/pool"));
    signer.gpg(&folder, "--armor --detach-sign repodata/repomd.xml");
    site.write("key.asc", signer.public_key());
    site.write(
        "site.yaml",
        inventory(&EL.replace('}', ", key: key.asc}"), "el"),
    );
    has(&site.messages("mirror sync", 1), "set `signed: packages`");
}

#[test]
fn a_folders_file_that_differs_from_its_checksum_is_not_served() {
    let mut site = Site::stopped("el: {type: rpm, dir: el}", "el");
    let folder = site.path("el");
    rpm(&folder, "tool", "1");
    let bad = rpm(&folder, "bad", "1");
    tree(&folder, "A", true);
    fs::write(bad, "changed").unwrap();
    site.write("el/old/repodata/repomd.xml", "<repomd/>");
    shell(
        &folder,
        &format!(
            "echo new >images/boot.iso; echo 'images/boot.iso = sha256:{}' >>.treeinfo",
            sha256("old")
        ),
    );
    site.head.start();
    assert_eq!(dnf_install(&site, "tool"), "1\n");
    for file in ["images/boot.iso", "bad-1-1.noarch.rpm"] {
        assert_eq!(site.get(&format!("el/{file}")), Err(404));
        has(&site.warnings(), &format!("{file} does not match"));
    }
    has(&site.warnings(), "the repo in old: ");
    site.write("el/images/install.img", "changed");
    has(
        &site.messages("mirror sync", 1),
        "no longer has images/install.img",
    );
}
