//! Which of a node's `kernel_args` are for its own system alone.

/// Those that say where the root is, what starts on it, or how much memory is set aside. A name that
/// ends in `*` stands for all that start so.
const OWN: &str = "root rootflags rootfstype roothash ro rw boot mount.usr* usrhash overlayroot ostree \
    resume resume_offset luks luks.* cryptdevice cryptopts fsck.* autorelabel \
    init rdinit single emergency rescue s S -s -b 1 2 3 4 5 \
    systemd.* SYSTEMD_* rd.* rd_* \
    crashkernel fadump hugepages hugepagesz default_hugepagesz hugetlb_cma";

/// The exceptions: drivers, the network, logs and patience.
const SHARED: &str = "rd.driver.* rd.blacklist rd.modules_load rd.udev.* rd.net.* rd.neednet rd.route \
    rd.peerdns rd.timeout rd.retry rd.debug rd.info rd.live.* \
    systemd.log_* systemd.show_status systemd.journald.* systemd.default_* systemd.tty.*";

/// Whether an installer or a rescue system gets this argument too.
pub fn suits_any_system(argument: &str) -> bool {
    // The kernel takes `-` and `_` in a name for the same.
    let plain = |name: &str| name.replace('-', "_");
    let name = plain(argument.split('=').next().unwrap_or(argument));
    let is_among = |list: &str| {
        let fits = |known: String| match known.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == known,
        };
        list.split_whitespace().map(plain).any(fits)
    };
    !is_among(OWN) || is_among(SHARED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_and_what_starts_are_the_nodes_own_and_consoles_and_drivers_are_not() {
        let own = "rootflags=prjquota root=/dev/md0 init=/bin/sh systemd.unit=multi-user.target 3 \
            rd.lvm.lv=a/b rd.md.uuid=1 rd.luks=1 resume=/dev/sda2 hugepages=64 ro boot=UUID=1";
        for argument in own.split_whitespace() {
            assert!(!suits_any_system(argument), "{argument}");
        }
        let shared = "console=ttyS0,115200 rd.driver.blacklist=nouveau rd.modules-load=mlx5_core \
            modprobe.blacklist=ast mlx4_core.port_type_array=2 iommu=pt selinux=0 fips=1 rootdelay=9 \
            inst.text systemd.default_timeout_start_sec=600 net.ifnames=0";
        for argument in shared.split_whitespace() {
            assert!(suits_any_system(argument), "{argument}");
        }
    }
}
