# The tree is built by dnf from a DVD, and imported from a container's archive.
version: 1
cluster: {name: el, domain: el.test}
networks:
  mgmt: {subnet: 10.10.0.0/24, head: 10.10.0.1}
repos:
  dvd: {type: rpm, dir: dvd}
images:
  built: {release: "9", repos: [dvd]}
  stock: {release: "9", imported: true}
systems:
  built: {installer: image, image: built, arch: x86_64}
  stock: {installer: image, image: stock, arch: x86_64}
profiles:
  compute: {cpus: 1, memory: 1536MiB, kernel_args: [security=selinux, "odd=a;b"]}
nodes:
  "n[01-03]": {address: "10.10.0.10+{n}", mac: "52:54:00:00:00:{n:02x}", profile: compute}
overrides:
  n01:
    system: built
    firmware: uefi
    disk: {raid: 1, members: [{serial: left}, {serial: right}]}
    partitions: [{mount: /, size: 2GiB, filesystem: xfs, lvm: system}]
  n02: {system: stock, boot: memory}
  n03: {system: stock, firmware: uefi, partitions: [{mount: /, size: 3GiB}]}
batch:
  type: slurm
  manage: all
  queues:
    main: {default: true}
