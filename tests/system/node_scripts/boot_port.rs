//! Which port a netboot takes, on a made-up `/sys`.

use super::{assert_refused, outcome, shell_with};

const GUID: &str = "0c:42:a1:03:00:aa:bb:cc";

/// The port and its MAC, given the loader's `BOOTIF` and the node's MACs.
fn boot_port(bootif: &str, macs: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let init = include_str!("../../../templates/node/init");
    let functions = &init[init.find("\nguids()").unwrap()..init.find("\nlower_ports()").unwrap()];
    let script = format!(
        r#"{}
        port() {{ mkdir -p net/$1; echo $2 >net/$1/address; echo 1 >net/$1/carrier; }}
        port eth0 02:00:00:00:00:01
        port ib0 00:00:10:49:fe:80:00:00:00:00:00:00:{GUID}
        for name in ip modprobe sleep load_drivers; do eval "$name() {{ :; }}"; done
        seconds_up() {{ echo >>ticks; echo $(($(wc -l <ticks) * 50)); }}
        stop() {{ echo "$*" >&2; exit 1; }}
        bootif={bootif} macs='{macs}'
        find_nic
        echo $nic $BOOT_MAC"#,
        functions.replace("/sys/class/net", "net")
    );
    outcome(shell_with(&[], &script).current_dir(&folder))
}

#[test]
fn an_infiniband_port_is_found_by_its_guid_whatever_the_loader_calls_it() {
    for bootif in ["", "0c:42:a1:aa:bb:cc"] {
        assert_eq!(boot_port(bootif, GUID).unwrap(), format!("ib0 {GUID}"));
    }
    let ethernet = "02:00:00:00:00:01";
    let found = boot_port(ethernet, &format!("{GUID} {ethernet}"));
    assert_eq!(found.unwrap(), format!("eth0 {ethernet}"));
    assert_refused(boot_port("", "02:00:00:00:00:09"), &["no NIC has the MAC"]);
}
