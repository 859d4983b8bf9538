# Images that cannot be made, and installers that lack their files.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
repos:
  rpms: {type: rpm, dir: rpms/}
  debs: {type: deb, dir: debs/}
images:
  both: {release: bookworm, repos: [rpms, debs]}
systems:
  both: {installer: image, image: both, arch: x86_64}
  kickstart: {installer: kickstart, release: rhel9, arch: x86_64}
  preseed: {installer: preseed, release: trixie, arch: x86_64}
  autoinstall: {installer: autoinstall, release: noble, arch: x86_64}
nodes:
  n1: {address: 10.1.0.11, mac: "02:00:00:00:00:01", system: both}
