# Every installer, release, processor, network style and manager. The tests add a `batch` section
# and a directory.
version: 1
cluster: {name: variants, domain: variants.test}

networks:
  mgmt: {subnet: 10.1.0.0/24, head: 10.1.0.1, gateway: 10.1.0.254, mtu: 9000, search: [example.org]}
  bmc: {subnet: 10.2.0.0/24, head: 10.2.0.1}
  fabric: {subnet: 10.3.0.0/24}
  storage: {subnet: 10.4.0.0/24}

files: files/

credentials:
  bmc: {user: admin, password: {env: SECRET}}
  v1: {snmp: v1, community: {env: SECRET}}
  v3: {snmp: v3, user: admin, password: {env: SECRET}, privacy: aes}

repos:
  rpms: {type: rpm, url: "https://mirror.example.org/rpms"}
  debs: {type: deb, url: "https://mirror.example.org/debs", components: [main, contrib]}
  own-rpms: {type: rpm, dir: rpms/}
  own-debs: {type: deb, dir: debs/}

images:
  deb: {release: bookworm, repos: [debs, own-debs]}
  rpm: {release: "9", repos: [rpms, own-rpms]}
  by-number: {release: "9.4", imported: true}
  by-name: {release: rocky9, imported: true}
  by-codename: {release: noble, imported: true}

systems:
  deb: {installer: image, image: deb, arch: x86_64}
  rpm: {installer: image, image: rpm, arch: x86_64, loader: grub}
  by-number: {installer: image, image: by-number, arch: x86_64}
  by-name: {installer: image, image: by-name, arch: x86_64}
  by-codename: {installer: image, image: by-codename, arch: x86_64}
  f12: {installer: kickstart, release: f12, arch: ppc64, repos: [rpms, own-rpms]}
  f12-x86: {installer: kickstart, release: fedora12, arch: x86_64, loader: pxelinux, repos: [rpms]}
  f43: {installer: kickstart, release: f43, arch: aarch64, repos: [rpms]}
  el8: {installer: kickstart, release: alma8, arch: ppc64le, repos: [rpms]}
  el9: {installer: kickstart, release: rhel9, arch: x86_64, repos: [rpms, own-rpms]}
  el10: {installer: kickstart, release: rocky10, arch: x86_64, loader: grub, repos: [rpms]}
  bullseye: {installer: preseed, release: debian11, arch: ppc64le, loader: grub, repos: [debs]}
  bookworm: {installer: preseed, release: bookworm, arch: x86_64, repos: [debs, own-debs]}
  trixie: {installer: preseed, release: trixie, arch: aarch64, repos: [debs]}
  focal: &ubuntu {installer: autoinstall, release: focal, arch: x86_64, repos: [debs], iso: live.iso, kernel: vmlinuz, initrd: initrd}
  noble: {<<: *ubuntu, release: ubuntu24.04, arch: aarch64}
  resolute: {<<: *ubuntu, release: resolute}

profiles:
  plain: {cpus: 4, memory: 8GiB}
  full:
    extends: [plain]
    sockets: 2
    threads: 2
    features: [fast]
    packages: [htop]
    kernel_args: ["console=ttyS0,115200"]
    admin_keys: [keys/admin.pub]
    root_password_hash: {env: ROOT_HASH}
    login_groups: [staff]
    mounts:
      /home: "store:/export/home"
      /share: {from: //store/share, type: cifs, options: [nofail]}
    scratch: {purge: 7d}
    timezone: Europe/London
    module_path: [/apps/modules]
    kernel_modules: {nouveau: false, ib_ipoib: true, mlx4_core: "log_num_mtt=24"}
    sysctls: {vm.swappiness: 10}
    ulimits: {memlock: unlimited, nofile: 4096}
    services: {rasdaemon: true, cups: false}
    files:
      /etc/motd: "Welcome.\n"
      /etc/licence: {secret: {env: SECRET}, restart: [licensed]}
    interfaces:
      ib0: "10.3.0.0+{n}"
      bond0: {ports: [eth2, eth3], mode: 802.3ad}
      store: {vlan: 40, parent: bond0, address: "10.4.0.0+{n}"}
    checks: {home: mountpoint -q /home}
    probes: {ib: test -d /sys/class/infiniband}
  disk:
    extends: [full]
    disk: {size: 480GB}
    partitions:
      - {mount: /boot, size: 1GiB}
      - {mount: /, size: 20GiB}
      - {mount: swap, size: 2GiB}
      - {mount: /scratch, size: rest, filesystem: xfs}
    pre: [echo before]
    post: [echo after]

racks:
  - rack: 1
    chassis:
      - chassis: 1
        name: bc1
        manager: {type: bladecenter, address: 10.2.0.201, credentials: v1, console: {protocol: telnet, credentials: bmc}}
        blades:
          - {slot: 1, name: fedora-10, address: 10.1.0.10, profile: disk, system: f12, interfaces: {ib0: 10.3.0.10, store: {address: 10.4.0.10}}}
      - chassis: 2
        name: bc2
        manager: {type: bladecenter, address: 10.2.0.202, credentials: v3}
        blades:
          - {slot: 3, name: alma-11, address: 10.1.0.11, profile: plain, system: el8}

nodes:
  image-20: &node {address: "10.1.0.0+{n}", mac: "02:00:00:00:00:{n:02x}", profile: disk, system: deb}
  diskless-21: {<<: *node, profile: full, boot: memory}
  rpm-image-22: {<<: *node, profile: full, system: rpm, boot: memory}
  by-number-23: {<<: *node, profile: plain, system: by-number, boot: memory}
  by-name-24: {<<: *node, profile: plain, system: by-name, boot: memory}
  by-codename-25: {<<: *node, profile: plain, system: by-codename, boot: memory, packages: [chrony]}
  fedora-30: {<<: *node, profile: plain, system: f12-x86, interfaces: {bond0: {ports: [boot, eth1]}}}
  fedora-31: {<<: *node, profile: plain, system: f43, packages: [ntpsec]}
  rhel-32:
    <<: *node
    system: el9
    manager: {type: ipmi, address: 10.2.0.32, credentials: bmc, cipher_suite: 17, firmware: bios, mac: "02:00:00:00:01:20"}
  rocky-33:
    <<: *node
    profile: plain
    system: el10
    firmware: secure-boot
    interfaces: {bond0: {ports: [boot, eth1]}}
    partitions: [{mount: /, size: 20GiB}, {mount: /data, size: rest, keep: true}]
    manager: {type: redfish, address: 10.2.0.33, port: 8443, credentials: bmc, verify: false, system: "1"}
  bullseye-40: {<<: *node, profile: plain, system: bullseye, directory: false}
  bookworm-41: {<<: *node, system: bookworm}
  trixie-42: {<<: *node, profile: plain, system: trixie, interfaces: {bond0: {ports: [boot, eth1]}}}
  focal-50: {<<: *node, profile: plain, system: focal}
  noble-51: {<<: *node, system: noble}
  resolute-52: {<<: *node, profile: plain, system: resolute}
  login-60: {<<: *node, profile: plain, role: login, aliases: [login]}
  login-61: {<<: *node, profile: plain, system: el9, role: login, packages: [munge]}
  login-62: {<<: *node, profile: plain, system: el9, role: login}
  external-70: {<<: *node, profile: plain, boot: external, switch: {name: sw1, port: 7}}
  store: {address: 10.1.0.80, role: storage}
