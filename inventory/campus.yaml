# One cluster of many generations under Slurm: 2,208 diskless compute nodes, some of them bought
# by institutes. A new rack is a longer range under `nodes`.
version: 1
cluster: {name: campus, domain: campus.test}

networks:
  mgmt: {subnet: 10.32.0.0/16, head: 10.32.0.1, pool: 10.32.250.1-10.32.253.250}
  bmc: {subnet: 10.33.0.0/16}
  omnipath: {subnet: 10.34.0.0/16}

credentials:
  bmc: {user: admin, password: {env: BMC_PASSWORD}}

ldap:
  upstream: ["ldaps://ldap1.example.org", "ldaps://ldap2.example.org"]
  base: dc=example,dc=org

repos:
  debian: {type: deb, from: host, components: main}
  site: {type: deb, dir: debs/}    # the Lustre client and the GPU driver

images:
  base: {release: bookworm, repos: [debian, site], packages: [lmod, lustre-client]}

systems:
  debian: {installer: image, image: base, arch: x86_64}   # `provision rollout` moves nodes to a new build

profiles:
  common:
    system: debian
    admin_keys: [keys/admin.pub]
    interfaces: {ib0: "10.34.0.0+{n}"}
    mounts:
      /home: "nfs1:/export/home"
      /apps: "nfs2:/export/apps"
      /work: "10.34.255.1@o2ib:/work"
    module_path: [/apps/modules]
  compute:
    extends: [common]
    boot: memory
    sockets: 2                     # checked; the threads of each core are measured
    ulimits: {memlock: unlimited}
  broadwell: {extends: [compute], cpus: 24, memory: 128GiB, features: [broadwell]}
  skylake: {extends: [compute], cpus: 48, memory: 192GiB, features: [skylake]}
  genoa: {extends: [compute], cpus: 96, memory: 384GiB, features: [genoa], batch_attributes: {Weight: 2}}   # used last
  gpu:
    extends: [compute]
    cpus: 64
    memory: 512GiB
    gpus: {type: a100, count: 4}
    features: [gpu]
    packages: [nvidia-driver, nvidia-smi, nvidia-modprobe]

nodes:                             # `provision discover` reads the MACs from the managers
  "c[1001-1600]":
    address: "10.32.0.0+{n}"
    manager: &bmc {type: redfish, address: "10.33.0.0+{n}", credentials: bmc}
    profile: broadwell
  "c[2001-3032]": {address: "10.32.0.0+{n}", manager: *bmc, profile: skylake}
  "c[4001-4528]": {address: "10.32.0.0+{n}", manager: *bmc, profile: genoa}
  "g[5001-5048]": {address: "10.32.0.0+{n}", manager: *bmc, profile: gpu}
  "login[11-14]": {address: "10.32.0.0+{n}", manager: *bmc, profile: common, role: login}
  "copy[21-22]": {address: "10.32.0.0+{n}", manager: *bmc, profile: common, role: service}
  "nfs[1-2]": {address: "10.32.0.30+{n}", role: storage}

overrides:
  "c[4465-4528]": {features+: [physics]}

batch:
  type: slurm
  manage: all
  confine: true
  login: own-job
  queues:
    batch: {default: true, routes: [short, long], default_walltime: 1h}
    short: {max_walltime: 4h, priority: 10}
    long: {min_walltime: 4h, max_walltime: 5d, max_nodes: 256}
    gpu: {nodes: "@profile:gpu", max_walltime: 2d, default_walltime: 1h, max_nodes: 8}
    physics: {needs: [physics], groups: [physics], max_walltime: 30d}
  reservations:
    gpus: {nodes: "@feature:gpu", queues: [gpu]}
    physics: {nodes: "@feature:physics", queues: [physics]}   # what physics bought is theirs alone
  fairshare:
    half_life: 14d
    shares: {chemistry: 12, climate: 8}                       # what these bought became a share
