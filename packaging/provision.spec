# scripts/package defines `version`, `tree` and `packaging`.
Name: provision
Version: %{version}
Release: 1
Summary: Bare-metal cluster provisioning
License: Apache-2.0
Requires: iproute, openssh-clients, util-linux
Requires(post): coreutils, systemd
Requires(preun): systemd
Recommends: ipmitool, createrepo_c, squashfs-tools, xz, zstd, cpio
Suggests: telnet

%description
From racks declared in YAML to nodes that run batch jobs. One daemon serves
DHCP, DNS, TFTP, a package mirror and LDAP, installs and checks each node, and
hands it to Slurm or Torque.

%install
cp -a '%{tree}/.' '%{buildroot}'
mv '%{buildroot}/usr/share/zsh/vendor-completions' '%{buildroot}/usr/share/zsh/site-functions'

%post
%include %{packaging}/installed.sh

%preun
[ "$1" = 0 ] || exit 0
%include %{packaging}/removing.sh

%files
%dir /etc/provision
/usr/bin/provision
/usr/lib/systemd/system/provision.service
/usr/lib/sysusers.d/provision.conf
/usr/share/bash-completion/completions/provision
/usr/share/fish/vendor_completions.d/provision.fish
/usr/share/zsh/site-functions/_provision
/usr/share/provision
%doc /usr/share/doc/provision
%doc /usr/share/man/man1/*
