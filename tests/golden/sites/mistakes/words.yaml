# Words that the inventory does not know.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
credentials:
  module: {snmp: v2, community: {env: SECRET}, privacy: 3des}
repos:
  base: {type: yum, url: "https://mirror.example.org/base"}
systems:
  installer: {installer: kikstart, release: rhel9, arch: x86_64}
  arch: {installer: kickstart, release: rhel9, arch: amd64, loader: syslinux}
  kickstart: {installer: kickstart, release: rhel7, arch: x86_64}
  preseed: {installer: preseed, release: buster, arch: x86_64}
  autoinstall: {installer: autoinstall, release: bionic, arch: x86_64}
nodes:
  n1: {address: 10.1.0.11, boot: ram, role: worker, firmware: efi, manager: {type: idrac, address: 10.1.1.1}}
  n2: {address: 10.1.0.12, manager: {type: Redfish, address: 10.1.1.2, firmware: legacy, console: {protocol: sol}}}
batch: {type: pbs, scheduler: moab, manage: everything, login: nobody}
