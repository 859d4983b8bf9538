//! `scripts/package`. The deb is installed in an overlay of this machine, which goes with the test.

use std::path::Path;
use std::process::Command;

use testkit::{has, succeed};

/// Runs its second argument in the overlay, with the packages in /mnt.
const THROWAWAY_ROOT: &str = r#"cd "$1"
mkdir layers root
mount -t tmpfs none layers
mkdir layers/upper layers/work
mount -t overlay -o lowerdir=/,upperdir=layers/upper,workdir=layers/work none root
mount -t tmpfs none root/run
mount -t proc none root/proc
mount --rbind /dev root/dev
mount --bind packages root/mnt
exec chroot root sh -ec "$2""#;

const AS_AN_ADMIN: &str = r#"export PATH=/usr/sbin:/usr/bin
rm -rf /etc/provision /var/lib/provision /var/lib/man-db/auto-update
mkdir -p /var/lib/provision/images
dpkg --install /mnt/*.deb >&2
stat -c '%n %U:%G %a' /var/lib/provision /var/lib/provision/images
systemctl is-enabled provision || :
provision init
systemd-analyze verify --man=no provision.service 2>&1 | sed -n '/provision/s/^/complaint: /p'
systemd-analyze security --offline=yes --threshold=25 provision.service >/dev/null
install -D -t /etc/systemd/system/provision.service.d /usr/share/provision/slurm/slurm.conf -m 644
systemd-analyze verify --man=no provision.service 2>&1 | sed -n '/provision/s/^/complaint: /p'
chown slurm /var/lib/provision
systemctl enable provision
dpkg --install /mnt/*.deb >&2
echo "upgraded: $(stat -c %U /var/lib/provision) $(systemctl is-enabled provision)"
dpkg --purge provision >&2
ls -d /etc/provision/* /var/lib/provision/*
[ ! -L /etc/systemd/system/multi-user.target.wants/provision.service ]"#;

fn shell(folder: &Path, script: &str) -> String {
    succeed(Command::new("sh").args(["-ec", script]).current_dir(folder))
}

#[test]
fn the_packages_bring_the_unit_and_its_user_start_nothing_and_leave_the_keys() {
    let folder = tempfile::tempdir().unwrap();
    let packages = folder.path().join("packages");
    let mut package = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package"));
    succeed(package.arg(env!("CARGO_BIN_EXE_provision")).arg(&packages));

    let rpm = "rpm --dbpath \"$PWD/../db\" -qp *.rpm --list --scripts";
    let (deb, rpm) = (shell(&packages, "dpkg-deb -c *.deb"), shell(&packages, rpm));
    for path in [
        "/usr/bin/provision\n",
        "/usr/lib/systemd/system/provision.service",
        "/usr/lib/sysusers.d/provision.conf",
        "/usr/share/man/man1/provision-serve.1.gz",
        "/usr/share/bash-completion/completions/provision",
        "/_provision",
        "/usr/share/provision/netboot/tools-3/x86_64/start",
        "/usr/share/provision/netboot/tools-3/aarch64/disk",
        "/usr/share/provision/netboot/tools-3/ppc64le/copyright",
    ] {
        has(&deb, path);
        has(&rpm, path);
    }
    has(
        &rpm,
        include_str!("../../packaging/installed.sh").trim_end(),
    );

    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "--net", "--pid", "--kill-child"]);
    unshare.args(["sh", "-ec", THROWAWAY_ROOT, "sh"]);
    assert_eq!(
        succeed(unshare.arg(folder.path()).arg(AS_AN_ADMIN)),
        "/var/lib/provision provision:provision 750
/var/lib/provision/images provision:provision 755
disabled
upgraded: slurm enabled
/etc/provision/cluster.yaml
/var/lib/provision/images
"
    );
}
