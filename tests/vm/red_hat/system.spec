# make-tree defines `kernel` and `here`, and fills the build root.
Name: system
Version: 9.6
Release: 1
Summary: Debian's builds, under the names of Red Hat's packages
License: various
AutoReqProv: no
Provides: kmod systemd systemd-udev dracut NetworkManager openssh-server curl iproute procps-ng dnf
Provides: coreutils util-linux findutils gawk grep sed e2fsprogs dosfstools xfsprogs mdadm lvm2 chrony munge dbus
Provides: /bin/sh grub2-tools grubby grub2-pc grub2-efi-x64 shim-x64 efibootmgr
%description
%files
%defattr(-,root,root)
/bin
/boot
/dev
/etc
/home
/lib
/lib64
/proc
/root
/run
/sbin
/sys
/tmp
/usr
/var
%exclude /usr/lib/modules/%{kernel}
%exclude /usr/sbin/slurm*
%exclude /usr/lib/systemd/system/slurmd.service
%exclude /usr/bin/zstdless
%posttrans
%include %{here}/owners

%package -n kernel
Summary: The kernel
AutoReqProv: no
%description -n kernel
%files -n kernel
%defattr(-,root,root)
/usr/lib/modules/%{kernel}

%package -n slurm-slurmd
Version: 22.05.8
Summary: Slurm's node daemon
AutoReqProv: no
%description -n slurm-slurmd
%files -n slurm-slurmd
%defattr(-,root,root)
/usr/sbin/slurm*
/usr/lib/systemd/system/slurmd.service

%package -n slurm-extra
Summary: What a node installs later
AutoReqProv: no
%description -n slurm-extra
%files -n slurm-extra
%defattr(-,root,root)
/usr/bin/zstdless
