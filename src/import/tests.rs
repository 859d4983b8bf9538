use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::check::check;
use crate::inventory::{Cluster, Sources};

fn attempt(format: Format, text: impl AsRef<[u8]>) -> Result<Imported> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let options = ImportOptions {
        head: Some(Ipv4Addr::new(10, 0, 0, 1)),
        ..ImportOptions::default()
    };
    import(format, &[file.path().to_owned()], &options)
}

fn checked(imported: &Imported) -> Cluster {
    let checked = check(&Sources::from_text(&imported.yaml), "/no-state".as_ref());
    let errors = checked.diagnostics.without_warnings().render(false);
    assert_eq!(errors, "", "{}", imported.yaml);
    checked.site.unwrap().0
}

/// `NAME ADDRESS MACS` for each node.
fn summary(imported: &Imported) -> Vec<String> {
    let cluster = checked(imported);
    let nodes = cluster.nodes().iter().map(|node| {
        let macs = String::from_iter(node.macs.iter().map(|mac| format!(" {mac}")));
        format!("{} {}{macs}", node.name, node.address)
    });
    nodes.collect()
}

fn whole(format: Format, text: &str) -> String {
    let imported = attempt(format, text).unwrap();
    checked(&imported);
    let printed = [vec![imported.yaml], imported.notes, imported.lost]
        .concat()
        .join("\n");
    assert!(!printed.contains("MARKER"), "{printed}");
    let windows = attempt(format, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert!(printed.starts_with(&windows.yaml));
    printed
}

#[test]
fn warewulf_nodes_take_after_their_profiles() {
    insta::assert_snapshot!(whole(Format::Warewulf, include_str!("samples/nodes.conf")));
}

#[test]
fn xcat_stanzas_give_nodes_blades_and_networks() {
    insta::assert_snapshot!(whole(Format::Xcat, include_str!("samples/xcat.stanza")));
}

#[test]
fn dhcpd_hosts_are_found_at_any_depth() {
    insta::assert_snapshot!(whole(Format::Dhcpd, include_str!("samples/dhcpd.conf")));
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let clean =
        "name,mac,address\nn01,02:00:00:00:00:0a,10.0.0.11\nn02,02:00:00:00:01:1b,10.0.0.12\n";
    let expected = [
        "n01 10.0.0.11 02:00:00:00:00:0a",
        "n02 10.0.0.12 02:00:00:00:01:1b",
    ];
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t"));
    for sheet in [
        clean.into(),
        clean.to_uppercase().replace(':', "-").into(),
        clean.replace(',', " ; ").replace('\n', "\r").into(),
        clean.replace("name,mac,address\n", "").into(),
        format!("sep=;\nRack 1, as of May;;\n;;\n{}\n;;\n", clean.replace(',', ";")).into(),
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
        b"#,IP Address,Host Name,MAC 1,Remark\n1,010.000.000.011,N01.hall.test,=\"02000000000a\",caf\xe9\n\
          2,10.0.0.12/24,\"n02.hall.test\",0200.0000.011b,\"two\nlines\"\n".to_vec(),
    ] {
        let imported = attempt(Format::Csv, &sheet).unwrap();
        assert_eq!(summary(&imported), expected, "{}", String::from_utf8_lossy(&sheet));
        assert_eq!(imported.lost, [""; 0]);
    }
}

#[test]
fn what_a_sheet_gets_wrong_is_named_and_the_rest_passes_check() {
    let sheet = "name,mac,address,bmc
n1,02:00:00:00:00:01,10.0.0.11,10.0.0.12
n2,02-00-00-00-00-01,10.0.0.12,10.1.0.2
n3,5.254E+11,10.0.0.13,
n_4,,10.0.0.14,
n5,,10.0.0.11,
N1,,10.0.0.16,
,,10.0.0.17,
n8\x1b[2J,,,
boss,,10.0.0.1,
";
    insta::assert_snapshot!(whole(Format::Csv, sheet));
}

#[test]
fn no_row_and_no_mac_goes_missing_without_a_word() {
    let told = |format, text| {
        let imported = attempt(format, text).unwrap();
        [summary(&imported), imported.notes, imported.lost]
            .concat()
            .join("\n")
    };
    let stanza = "n1:\n objtype=node\n ip=10.0.0.11\n mac=02:00:00:00:00:01!N1.hall\n \
                  addkcmdline=quiet a=\"b c d\"\n";
    for (format, text, expected) in [
        (
            Format::Csv,
            "n1,,10.0.0.11\nn2,020000000002,10.0.0.12\n",
            "n1 10.0.0.11\n",
        ),
        (
            Format::Csv,
            "name,ip,note\nn1,10.0.0.11,\nn2,10.0.0.12,\"a\nn3,10.0.0.13,\n",
            "never closed",
        ),
        (
            Format::Csv,
            "name,ip\nn1,10.0.0.11\n#n2,10.0.0.12\n",
            "starts with `#`",
        ),
        (Format::Xcat, stanza, "n1 10.0.0.11 02:00:00:00:00:01"),
        (Format::Xcat, stanza, "not a plain word"),
    ] {
        let told = told(format, text);
        assert!(told.contains(expected), "{told}");
    }
}

#[test]
fn a_file_that_cannot_be_read_in_one_way_is_refused_with_the_cause() {
    for (format, text, cause) in [
        (
            Format::Csv,
            "n1,n1b,10.0.0.5,020000000001\n",
            "could be the node's name",
        ),
        (
            Format::Csv,
            "name,ip,address\n",
            "could be the node's address",
        ),
        (Format::Csv, "name,ip,bmc,ipmi\n", "could be the node's bmc"),
        (
            Format::Csv,
            "name,ip,bmc\nn1,10.0.0.5,\nserver,bmc,ip\n",
            "line 3 seems to be a header",
        ),
        (
            Format::Csv,
            "name,mac,ip\n# name,mac,iDRAC,eth0\n",
            "line 2 seems to be a header",
        ),
        (
            Format::Csv,
            "name,ip,bmc\nserver,iLO,IP\n",
            "line 2 seems to be a header",
        ),
        (
            Format::Csv,
            "name,ip,bmc\nname,bmc,ip,10.0.0.0/16\n",
            "has an address; remove that",
        ),
        (
            Format::Warewulf,
            "nodes: {}\n---\nnodes: {}\n",
            "several YAML documents",
        ),
        (
            Format::Csv,
            "host,mac,admin ip\nn1,020000000001,10.0.0.5\n",
            "call it `address`",
        ),
        (Format::Csv, "a b c\n", "name,mac,address"),
        (Format::Csv, "name,ip\nn1,\n", "n1: left out"),
        (
            Format::Dhcpd,
            "host a {\n fixed-address 10.0.0.2\n}",
            "line 2 lacks a `;`",
        ),
        (Format::Dhcpd, "\ngroup {\n", "line 2 is not closed"),
        (Format::Dhcpd, "}", "too many"),
        (Format::Dhcpd, &"group {".repeat(100_000), "32 blocks deep"),
        (Format::Xcat, "n1:\n ip=10.0.0.2\nn2\n", "line 3"),
        (Format::Warewulf, "ipaddr: 10.0.0.1\n", "no `nodes`"),
        (Format::Warewulf, "nodes: {a: 1, a: 2}\n", "twice"),
    ] {
        let error = format!("{:#}", attempt(format, text).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn each_part_of_a_sheet_is_read_by_its_own_header() {
    let sheet = "name,ip,bmc,note\nnode1,10.0.0.11,10.1.0.11,ip-1\n\nname,bmc,ip\nnode2,10.1.0.12,10.0.0.12\n";
    let imported = attempt(Format::Csv, sheet).unwrap();
    assert_eq!(summary(&imported), ["node1 10.0.0.11", "node2 10.0.0.12"]);
    let cluster = checked(&imported);
    let bmc = cluster.nodes()[1].manager.as_ref().unwrap().address;
    assert_eq!(bmc.to_string(), "10.1.0.12");
}

#[test]
fn profiles_that_differ_in_the_files_differ_in_the_inventory() {
    let written = [
        "Хранилище",
        "Вход",
        "(storage)",
        "storage",
        "compute",
        "",
        "GPU",
        "gpu",
    ];
    let rows = (11..)
        .zip(written)
        .map(|(n, it)| format!("n{n},10.0.0.{n},{it}\n"));
    let sheet = format!("name,ip,profile\n{}", String::from_iter(rows));
    let imported = attempt(Format::Csv, &sheet).unwrap();
    let cluster = checked(&imported);
    let names = cluster.nodes().iter().flat_map(|node| node.profile.clone());
    assert_eq!(
        Vec::from_iter(names).join(" "),
        "profile-2 profile storage-2 storage compute compute-2 gpu gpu"
    );
    assert!((imported.notes).contains(&"the profile `хранилище` is called profile-2".into()));
    let (sheet, ..) = encoding_rs::WINDOWS_1251.encode(&sheet);
    let error = attempt(Format::Csv, sheet).err().unwrap().to_string();
    assert!(error.contains("save the file as UTF-8"), "{error}");
}

#[test]
fn notes_and_comments_that_mention_addresses_or_headings_are_no_rows() {
    let sheet = "name,ip,mac,note\n# one line for each node: its name, MAC, IP\n\
        n1,10.0.0.11,,\"DNS servers:\n10.0.0.2, 10.0.0.3\"\nn2,10.0.0.12,,\"10.0.0.5, before\nnew disk\"\n";
    let imported = attempt(Format::Csv, sheet).unwrap();
    assert_eq!(summary(&imported), ["n1 10.0.0.11", "n2 10.0.0.12"]);
    assert_eq!(imported.lost, [""; 0]);
}

#[test]
fn a_value_that_is_left_out_is_an_error() {
    let host = |name, n| {
        format!("host {name} {{ hardware ethernet 2:0:0:0:0:{n}; fixed-address 10.0.0.9; }}")
    };
    let device = |keys: &str| {
        format!(
            "nodes: {{n1: {{network devices: {{a: {{ipaddr: 10.0.0.9, netmask: 255.0.0.0}}}}, {keys}}}}}"
        )
    };
    for (format, text, cause) in [
        (
            Format::Csv,
            "name,ip,mask\nn1,10.0.0.9,255.0.255.0",
            "is not a netmask",
        ),
        (
            Format::Csv,
            "name,ip,gateway\nn1,10.0.0.9,gw",
            "`gw` is not an IPv4 address",
        ),
        (
            Format::Csv,
            "name,ip,gateway\nn1,10.0.0.9,10.9.0.1",
            "no host of a subnet",
        ),
        (
            Format::Csv,
            "name,ip,gateway\nn1,10.0.0.8,10.0.0.2\nn2,10.0.0.9,10.0.0.3",
            "has 10.0.0.2",
        ),
        (
            Format::Csv,
            "n0,10.0.0.8,020000000001\nname,ip\nn1,10.0.0.9",
            "above the header",
        ),
        (
            Format::Csv,
            "name,ip\nn1,10.0.0.8\nузел2,10.0.0.9",
            "is not a host name",
        ),
        (
            Format::Dhcpd,
            &(host("n1", 1) + &host("n10", 2)),
            "n1 has the same address",
        ),
        (
            Format::Dhcpd,
            &(host("n1", 1) + "filename a\n" + &host("n2", 2)),
            "a missing `;`",
        ),
        (
            Format::Dhcpd,
            &format!(
                "{} next-server a group {{ {} }}",
                host("n1", 1),
                host("n2", 2)
            ),
            "a missing `;`",
        ),
        (
            Format::Csv,
            "name,ip,mac\nn1,10.0.0.9,\nn1,,020000000001",
            "a further row of n1",
        ),
        (
            Format::Csv,
            "name,note,ip\nn1,\"old,10.0.0.1\nn2,3.5\",10.0.0.2\nn3,,10.0.0.3",
            "never closed",
        ),
        (
            Format::Csv,
            "name,ip,note\nn0,10.0.0.9\nn1,10.0.0.1,\"a\nn2,10.0.0.2/16,b",
            "never closed",
        ),
        (
            Format::Dhcpd,
            &(host("n1", 1) + "group " + &host("n2", 2)),
            "in no `host`",
        ),
        (
            Format::Dhcpd,
            &format!("host n1 {{ fixed-address 10.0.0.8; {} }}", host("n2", 2)),
            "a misplaced `}`",
        ),
        (
            Format::Warewulf,
            &device("profiles: [gone]"),
            "`gone` is not in this file",
        ),
        (
            Format::Warewulf,
            &device("ipmi: {ipaddr: 10.1.0.9, port: x}"),
            "its port",
        ),
    ] {
        let lost = attempt(format, text).unwrap().lost;
        assert!(
            lost.len() == 1 && lost[0].contains(cause),
            "{cause}: {lost:?}"
        );
    }
}

#[test]
fn a_node_has_the_macs_that_its_tool_knows_it_by() {
    let bond = "nodes:
  n1:
    primary network: both
    network devices:
      both: {device: bond7, ipaddr: 10.0.0.9}
      a: {device: p1, hwaddr: '02:00:00:00:00:01', tags: {master: bond7}}
      b: {device: p2, hwaddr: '02:00:00:00:00:02', tags: {master: bond7}}
      c: {device: p3, hwaddr: '02:00:00:00:00:03'}";
    let stanza = "n1:
 ip=10.0.0.9
 hostnames=spare
 nicips.p1=10.0.0.9
 nicips.p3=10.3.0.9
 nichostnamesuffixes.p1=-in
 nichostnamesuffixes.p3=-out
 mac=02:00:00:00:00:01!n1-in|02:00:00:00:00:02!spare|02:00:00:00:00:03!n1-out";
    let ports = "option route code 121 = array of { unsigned integer 8 };
host n1 { hardware ethernet 2:0:0:0:0:1; fixed-address 10.0.0.9; }
host n1-eth1 { hardware ethernet 2:0:0:0:0:2; fixed-address 10.0.0.9; }";
    for (format, text) in [
        (Format::Warewulf, bond),
        (Format::Xcat, stanza),
        (Format::Dhcpd, ports),
    ] {
        let nodes = summary(&attempt(format, text).unwrap());
        assert_eq!(nodes, ["n1 10.0.0.9 02:00:00:00:00:01 02:00:00:00:00:02"]);
    }
    let identifier = format!("ff:{}02:00:00:03:00:00:00:01", "00:".repeat(11));
    let host = format!(
        "host n1 {{ option dhcp-client-identifier = {identifier}; fixed-address 10.0.0.9; }}"
    );
    let nodes = summary(&attempt(Format::Dhcpd, host).unwrap());
    assert_eq!(nodes, ["n1 10.0.0.9 02:00:00:03:00:00:00:01"]);
}

#[test]
fn a_host_that_the_lease_file_replaces_or_deletes_stays_gone() {
    let host = |name, mac, address| {
        format!(
            "host {name} {{ dynamic; hardware ethernet 2:0:0:0:0:{mac}; fixed-address 10.0.0.{address}; }}"
        )
    };
    let deleted = |name| format!("host {name} {{ dynamic; deleted; }}");
    let journal = [
        host("moved", 1, 11),
        host("mended", 2, 12),
        host("gone", 3, 13),
        deleted("moved"),
        host("moved", 1, 21),
        host("mended", 4, 12),
        deleted("gone"),
    ];
    let imported = attempt(Format::Dhcpd, journal.join("\n")).unwrap();
    assert_eq!(
        summary(&imported),
        [
            "mended 10.0.0.12 02:00:00:00:00:04",
            "moved 10.0.0.21 02:00:00:00:00:01"
        ]
    );
    assert_eq!(imported.lost, [""; 0]);
}

#[test]
fn a_tools_own_marks_stay_off_kernel_arguments() {
    let warewulf = "nodeprofiles: {default: {kernel: {args: [quiet, nosmt]}}}
nodes: {n1: {kernel: {args: [~quiet, iommu=pt]}, network devices: {a: {ipaddr: 10.0.0.9}}}}";
    let stanza = "n1:\n ip=10.0.0.9\n addkcmdline=nosmt R::iommu=pt";
    for (format, text) in [(Format::Warewulf, warewulf), (Format::Xcat, stanza)] {
        let cluster = checked(&attempt(format, text).unwrap());
        assert_eq!(
            cluster.nodes()[0].settings.kernel_args,
            ["nosmt", "iommu=pt"]
        );
    }
}

#[test]
fn a_new_domain_replaces_the_old_one_in_full_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "name,ip\nn1.old.test,10.0.0.9\n").unwrap();
    let options = ImportOptions {
        domain: Some("new.test".into()),
        ..ImportOptions::default()
    };
    let imported = import(Format::Csv, &[file.path().to_owned()], &options).unwrap();
    assert_eq!(summary(&imported), ["n1 10.0.0.9"]);
}

#[test]
fn a_rack_has_a_number_only_if_that_tells_it_from_others() {
    let racks = ["2", "2.0", "2E+00", "Rack 02", "r2", "B2", "2.5", "NaN"].map(parsed::rack);
    assert_eq!(racks[..5], [Some(2); 5]);
    assert_eq!(racks[5..], [None; 3]);
}

#[test]
fn a_thousand_regular_nodes_are_one_line() {
    let row = |n: u32| {
        format!(
            "c{n:04},{:012x},{}\n",
            0x0200_0000_00f0 + u64::from(n),
            Ipv4Addr::from(0x0a00_0100 + n)
        )
    };
    let imported = attempt(Format::Csv, String::from_iter((1..=1000).map(row))).unwrap();
    let line = r#""c[0001-1000]": {address: "10.0.1.0+{n}", mac: "02:00:00:00:00:f0+{n}", profile: compute}"#;
    assert!(
        imported.yaml.ends_with(&format!("nodes:\n  {line}\n")),
        "{}",
        imported.yaml
    );
    assert_eq!(
        summary(&imported)[999],
        "c1000 10.0.4.232 02:00:00:00:04:d8"
    );
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn folding_changes_no_node(
        nodes in prop::collection::btree_map("(n|r[12]b|no)0?[0-9]?(-ib)?", (0..2u32, 0..2u64, any::<bool>()), 1..25),
    ) {
        let (mut sheet, mut expected) = ("name,address,mac\n".to_owned(), Vec::new());
        let (mut addresses, mut macs) = (Vec::new(), Vec::new());
        for (name, (block, batch, has_mac)) in &nodes {
            let n = crate::nodeset::last_number(name).unwrap_or(40) as u32;
            let address = Ipv4Addr::from(0x0a00_00fa + block * 100 + n);
            let mac = format!("02:00:00:00:{batch:02x}:{n:02x}");
            if addresses.contains(&address) || macs.contains(&mac) {
                continue;
            }
            let written = if *has_mac { &mac } else { "" };
            sheet += &format!("{name},{address},{written}\n");
            expected.push(format!("{name} {address} {written}").trim().to_owned());
            addresses.push(address);
            macs.push(mac);
        }
        let mut parsed = summary(&attempt(Format::Csv, sheet).unwrap());
        parsed.sort();
        expected.sort();
        prop_assert_eq!(parsed, expected);
    }
}
