# What an installer, a release or a processor cannot do.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
repos:
  rpms: {type: rpm, dir: rpms/, suites: [stable], components: [main]}
  debs: {type: deb, dir: debs/, signed: packages}
images:
  base: {release: bookworm}
systems:
  no-release: {installer: preseed, arch: x86_64}
  debian-by-kickstart: {installer: kickstart, release: bookworm, arch: x86_64, repos: [debs]}
  ubuntu-by-preseed: {installer: preseed, release: noble, arch: x86_64, repos: [rpms]}
  rhel-by-autoinstall: {installer: autoinstall, release: rhel9, arch: x86_64}
  no-image: {installer: image, arch: x86_64}
  yaboot: {installer: kickstart, release: rhel9, arch: x86_64, loader: yaboot, image: base, iso: live.iso}
  image: {installer: image, image: base, arch: x86_64, release: bookworm, kernel: vmlinuz}
  f12: {installer: kickstart, release: f12, arch: ppc64, repos: [rpms]}
  debian: {installer: preseed, release: trixie, arch: aarch64, repos: [rpms]}
  ubuntu: {installer: autoinstall, release: noble, arch: x86_64, loader: pxelinux}
profiles:
  keeps: {partitions: [{mount: /boot, size: 1GiB, filesystem: xfs}, {mount: /, size: 9GiB}, {mount: /data, size: rest, keep: true}]}
nodes:
  n1: {address: 10.1.0.11, mac: "02:00:00:00:00:01", profile: keeps, system: f12, firmware: uefi}
  n2: {address: 10.1.0.12, mac: "02:00:00:00:00:02", profile: keeps, system: debian, firmware: bios}
  n3: {address: 10.1.0.13, mac: "02:00:00:00:00:03", profile: keeps, system: ubuntu, firmware: uefi}
  n4: {address: 10.1.0.14, mac: "02:00:00:00:00:04", system: debian, boot: memory}
  n5: {address: 10.1.0.15, mac: "02:00:00:00:00:05", system: image, answers: own}
