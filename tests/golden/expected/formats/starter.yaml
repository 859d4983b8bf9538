# Put in your own network and nodes, then run `provision check`.
version: 1
cluster: {name: cluster, domain: cluster.internal}

networks:
  mgmt:
    subnet: 10.10.0.0/24
    head: 10.10.0.1                # this machine: DHCP is served on the interface with this address
    # gateway: 10.10.0.1

images:
  base: {release: bookworm}        # `provision image build` makes it from this machine's apt sources

systems:
  debian: {installer: image, image: base, arch: x86_64}

profiles:
  compute:
    system: debian
    boot: disk                     # or memory, for diskless nodes
    # disk: /dev/disk/by-path/pci-0000:00:17.0-ata-1   # needed if a node has several disks
    # admin_keys: [keys/admin.pub]                     # who may log in as root

nodes:
  n01: {address: 10.10.0.11, mac: "02:00:00:00:00:01", profile: compute}
  n02: {address: 10.10.0.12, mac: "02:00:00:00:00:02", profile: compute}

batch:                             # hands ready nodes to Slurm on this machine; remove it for none
  type: slurm
  manage: all                      # writes the whole slurm.conf; `nodes` writes one include file
  confine: true                    # cgroups hold each job to its cores, memory and GPUs
  queues:
    main: {default: true}
