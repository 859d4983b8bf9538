//! Trees with BaseOS and AppStream, for one processor or several, with dnf as the client.

use std::fs;
use std::path::Path;

use testkit::has;
use testkit::simulators::blade::Blade;

use super::dnf::{dnf, dnf_install, tree};
use super::packages::{Signer, publish_rpms, rpm, rpm_for, sha256, shell};
use super::site::{Site, inventory};
use super::upstream::{Fault, UPSTREAM};

const ROCKY: &str = "rocky: {type: rpm, url: 'UP/9/BaseOS/$basearch/os'}";

fn repo(folder: &Path, package: &str, version: &str, signer: Option<&Signer>) {
    rpm(&folder.join("Packages"), package, version);
    publish_rpms(folder, signer, "");
}

/// The installer's files, and a `.treeinfo` that has the two variants at these places.
fn installer(folder: &Path, arch: &str, base: &str, app: &str) {
    shell(
        folder,
        &format!("mkdir -p images; echo {arch} | tee images/vmlinuz >images/initrd.img"),
    );
    let text = format!(
        "[images-{arch}]\nkernel = images/vmlinuz\ninitrd = images/initrd.img\n[tree]\nvariants = AppStream,BaseOS\n\
         [variant-AppStream]\nrepository = {app}\n[variant-BaseOS]\nrepository = {base}\n"
    );
    fs::write(folder.join(".treeinfo"), text).unwrap();
}

fn network_tree(site: &Site, arch: &str, version: &str, signer: Option<&Signer>) {
    let folder = |variant| site.path(&format!("upstream/9/{variant}/{arch}/os"));
    repo(&folder("BaseOS"), "base", version, signer);
    repo(&folder("AppStream"), "app", version, signer);
    installer(
        &folder("BaseOS"),
        arch,
        ".",
        &format!("../../../AppStream/{arch}/os/"),
    );
}

/// With a node `a1` that a kickstart installs on arm64.
fn with_arm(repos: &str) -> String {
    let system =
        "systems:\n  arm: {installer: kickstart, release: rocky9, arch: aarch64, repos: [rocky]}\n";
    let node = "nodes:\n  a1: {address: 192.0.2.50, mac: '02:00:00:0a:01:01', system: arm}\n";
    (inventory(repos, "rocky").replace("systems:\n", system)).replace("nodes:\n", node)
}

#[test]
fn dnf_gets_both_variants_of_a_dvd() {
    for source in ["dir: dvd", "iso: dvd.iso"] {
        let mut site = Site::stopped(&format!("el: {{type: rpm, {source}}}"), "el");
        repo(&site.path("dvd/BaseOS"), "base", "1", None);
        repo(&site.path("dvd/AppStream"), "app", "2", None);
        installer(&site.path("dvd"), "x86_64", "BaseOS", "AppStream");
        shell(
            &site.path(""),
            "xorriso -as mkisofs -quiet -R -o dvd.iso dvd",
        );
        let foreseen = site.run("render n01 install");
        site.head.start();
        assert_eq!(dnf_install(&site, "app"), "2\n");
        assert_eq!(
            site.get("el/.treeinfo").unwrap(),
            fs::read(site.path("dvd/.treeinfo")).unwrap()
        );
        for script in [foreseen, site.run("render n01 install")] {
            assert_eq!(script.matches("\nbaseurl=").count(), 2);
            has(&script, "\nbaseurl=http://192.0.2.1/mirror/el/BaseOS\n");
        }
    }
}

#[test]
fn appstream_comes_with_a_network_tree_and_is_checked_like_it() {
    let repos = "rocky: {type: rpm, url: 'UP/9/BaseOS/x86_64/os', key: key.asc}";
    let (signer, mut site) = (Signer::new(), Site::stopped(repos, "rocky"));
    site.write("key.asc", signer.public_key());
    network_tree(&site, "x86_64", "1", Some(&signer));
    site.write("upstream/9/AppStream/x86_64/os/private", "");
    site.head.start();
    site.run("install n01 --yes --no-power");
    let blade = Blade::new(&site.nodes, 1);
    let (_, script) = blade.as_root(&format!("{}/script", blade.netboot().unwrap()), None);
    has(
        &script,
        "\nbaseurl=http://192.0.2.1/mirror/rocky/AppStream\n",
    );
    has(
        &site.text("rocky/.treeinfo"),
        "[variant-AppStream]\nrepository = AppStream\n",
    );
    assert_eq!(dnf_install(&site, "app"), "1\n");
    assert_eq!(site.get("rocky/AppStream/private"), Err(404));

    let app = site.path("upstream/9/AppStream/x86_64/os");
    repo(&app, "app", "2", None);
    has(
        &site.messages("mirror sync", 1),
        "AppStream/repodata/repomd.xml is not signed",
    );
    fs::remove_dir_all(app).unwrap();
    has(
        &site.messages("mirror sync", 1),
        "no longer has AppStream/repodata/repomd.xml",
    );
    has(
        &site.messages("mirror sync rocky --allow-shrink", 0),
        "the variant AppStream has no repo",
    );
    assert!(!site.run("render n02 install").contains("AppStream"));
    let id = site.sync("");
    assert!(
        !site
            .text(&format!("rocky@{id}/.treeinfo"))
            .contains("AppStream")
    );
}

#[test]
fn appstream_may_also_be_a_repo_of_its_own_and_upstream_may_redirect_both() {
    let repos =
        "rocky: {type: rpm, url: 'UP/front/BaseOS/x86_64/os', redirects: 'UP/9/BaseOS/x86_64/os'},
        AppStream: {type: rpm, url: 'UP/9/AppStream/x86_64/os'}";
    let site = Site::serving(repos, "rocky, AppStream");
    network_tree(&site, "x86_64", "1", None);
    for file in shell(&site.path("upstream/9"), "find * -type f").lines() {
        let redirect = Fault::Redirect(format!("{UPSTREAM}/9/{file}"));
        site.upstream.set(&format!("front/{file}"), redirect);
    }
    site.run("mirror sync");
    site.upstream.stop();
    assert_eq!(dnf_install(&site, "app"), "1\n");
    assert_eq!(
        site.run("render n01 install").matches("\nbaseurl=").count(),
        3
    );
}

#[test]
fn a_stored_treeinfo_that_leads_outside_is_served_without_that_variant() {
    let site = Site::serving("rocky: {type: rpm, url: 'UP/9/BaseOS/x86_64/os'}", "");
    network_tree(&site, "x86_64", "1", None);
    let id = site.sync("");
    let ours = sha256(site.get("rocky/.treeinfo").unwrap());
    let theirs = fs::read(site.path("upstream/9/BaseOS/x86_64/os/.treeinfo")).unwrap();
    site.write(
        &format!("state/mirror/v1/artifacts/sha256/{}/{ours}", &ours[..2]),
        theirs,
    );
    let served = site.text(&format!("rocky@{id}/.treeinfo"));
    assert!(
        served.contains("variants = BaseOS\n") && !served.contains(".."),
        "{served}"
    );
}

#[test]
fn each_processor_has_its_tree_and_a_later_one_changes_no_other() {
    let site = Site::serving(ROCKY, "rocky");
    network_tree(&site, "x86_64", "1", None);
    network_tree(&site, "aarch64", "7", None);
    let first = site.sync("");
    assert!(site.upstream.fetches("aarch64").is_empty());
    assert_eq!(site.get("rocky/aarch64/.treeinfo"), Err(404));

    network_tree(&site, "x86_64", "2", None);
    site.apply(&with_arm(ROCKY));
    has(
        &site.text("rocky/aarch64/.treeinfo"),
        "repository = AppStream\n",
    );
    assert_eq!(dnf_install(&site, "app"), "1\n");
    has(
        &site.run("render a1 kickstart"),
        "\nurl --url=http://192.0.2.1/mirror/rocky/aarch64\n",
    );
    has(
        &site.run("render a1 hooks"),
        "\nbaseurl=http://192.0.2.1/mirror/rocky/aarch64/AppStream\n",
    );
    has(&site.run("mirror diff rocky"), "+ aarch64/app noarch 7-1");
    let refusal = site.messages(&format!("mirror move a1 rocky@{first}"), 1);
    has(&refusal, "was taken without aarch64");

    let (_, cluster) =
        provision::inventory::load(&site.path("site.yaml"), &site.path("state")).unwrap();
    let (mirror, repo) = (
        provision::mirror::Mirror::new(&site.path("state")),
        &cluster.site.repos["rocky"],
    );
    let (snapshot, arch) = (site.sync(""), cluster.site.systems["arm"].arch);
    let snapshot = mirror.load("rocky", &snapshot).unwrap();
    let kernel = mirror
        .installer_files(repo, &snapshot, arch, None)
        .unwrap()
        .kernel;
    assert_eq!(site.text(&format!("rocky/{kernel}")), "aarch64\n");

    site.apply(&inventory(ROCKY, "rocky"));
    site.sync("");
    site.run("mirror gc");
    let snapshots = &site.json("mirror list")["repos"][0]["snapshots"];
    assert_eq!(snapshots.as_array().unwrap().len(), 1);
    assert_eq!(snapshots[0]["processors"], serde_json::json!(["x86_64"]));
}

#[test]
fn a_further_architecture_takes_no_packages_from_the_one_in_use() {
    let site = Site::serving(&ROCKY.replace("'}", "', architectures: aarch64}"), "rocky");
    let folder = site.path("upstream/9/BaseOS/x86_64/os");
    let file = rpm_for(&folder, "tool", "1", "x86_64");
    publish_rpms(&folder, None, "");
    site.sync("");
    site.upstream.stop();
    let served = site.get("rocky/x86_64/tool-1-1.x86_64.rpm");
    assert_eq!(served.unwrap(), fs::read(file).unwrap());
}

#[test]
fn an_installer_that_upstream_leaves_out_holds_up_a_sync_only_if_we_had_it() {
    let site = Site::serving("el: {type: rpm, url: 'UP/el'}", "el");
    let folder = site.path("upstream/el");
    let without_images = |version: &str| {
        rpm(&folder, "tool", version);
        tree(&folder, version, true);
        shell(&folder, "rm -r images");
        site.messages("mirror sync", 1)
    };
    has(&without_images("1"), "is current, but not whole");
    assert_eq!(dnf_install(&site, "tool"), "1\n");
    tree(&folder, "1", true);
    let whole = site.sync("");
    assert!(!without_images("2").contains("is current"));
    assert_eq!(site.json("mirror list")["repos"][0]["current"], whole);
}

#[test]
fn one_variant_that_is_emptied_is_a_loss() {
    let site = Site::serving(ROCKY, "rocky");
    network_tree(&site, "x86_64", "1", None);
    site.sync("");
    let base = site.path("upstream/9/BaseOS/x86_64/os");
    shell(&base, "rm Packages/*");
    publish_rpms(&base, None, "");
    has(
        &site.messages("mirror sync", 1),
        "it has 0 packages in x86_64/repodata, and had 1",
    );
}

#[test]
fn a_node_keeps_its_address_when_the_url_gains_basearch() {
    let site = Site::serving(&ROCKY.replace("$basearch", "x86_64"), "rocky");
    network_tree(&site, "x86_64", "1", None);
    site.sync("--metadata-only");
    site.apply(&inventory(ROCKY, "rocky"));
    assert_eq!(dnf_install(&site, "app"), "1\n");
    network_tree(&site, "x86_64", "2", None);
    site.sync("");
    assert!(
        site.get("rocky/AppStream/Packages/app-2-1.noarch.rpm")
            .is_ok()
    );
}

#[test]
fn other_variables_are_refused_by_name() {
    let site = Site::stopped(
        "a: {type: rpm, url: 'UP/$releasever'}, b: {type: deb, url: 'UP/$basearch'}",
        "",
    );
    let errors = site.messages("check", 1);
    has(&errors, "no value for `$releasever`");
    has(&errors, "only an rpm repo takes it");
}

#[test]
fn module_streams_and_groups_pass_through() {
    let site = Site::serving("el: {type: rpm, url: 'UP/el'}", "el");
    let folder = site.path("upstream/el");
    rpm(&folder, "tool", "1");
    rpm(&folder, "tool", "2");
    let stream = |number| {
        format!(
            "---\ndocument: modulemd\nversion: 2\ndata:\n  name: tool\n  stream: '{number}'\n  version: 1\n  context: c\n  arch: noarch\n  \
             summary: s\n  description: d\n  license: {{module: [MIT]}}\n  artifacts: {{rpms: ['tool-0:{number}-1.noarch']}}\n...\n"
        )
    };
    let default =
        "---\ndocument: modulemd-defaults\nversion: 1\ndata: {module: tool, stream: '1'}\n...\n";
    site.write("modules.yaml", stream(1) + &stream(2) + default);
    site.write(
        "comps.xml",
        "<comps><group><id>tools</id><name>Tools</name><packagelist><packagereq>tool</packagereq></packagelist></group></comps>",
    );
    publish_rpms(
        &folder,
        None,
        &format!("--groupfile {}", site.path("comps.xml").display()),
    );
    shell(
        &folder,
        "modifyrepo_c --mdtype modules ../../modules.yaml repodata",
    );
    site.sync("");
    site.upstream.stop();
    assert_eq!(
        dnf(&site, &site.path("root"), "install @tools", "tool"),
        "1\n"
    );
}
