# Hardware, controllers and settings that Slurm would misread, or that work against each other.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
images: {base: {release: bookworm}}
systems: {base: {installer: image, image: base, arch: x86_64}}
nodes:
  n1: &node {address: "10.1.0.10+{n}", mac: "02:00:00:00:00:{n:02x}", system: base, gpus: {type: h100}}
  n2: {<<: *node, gpus: {type: 4090, count: 2}, cpus: 7, sockets: 2}
  n3:
    <<: *node
    batch_attributes:
      RealMemory: 4000
      Gres: "gpu:2"
      MemSpecLimit: 4GiB
      Weight: 1
      weight: 2
      TmpDsk: 100
batch:
  type: slurm
  manage: all
  server: [controller, backup]
  address: [10.1.0.2, 10.1.0.3, 10.1.0.4]
  munge_key: {env: SECRET}
  confine: true
  topology: true
  settings:
    - SlurmctldHost=backup
    - TaskPlugin=task/affinity
    - TopologyPlugin=topology/block
  queues:
    route: {nodes: n1, routes: [short]}
    short: {nodes: n1, settings: [Nodes=n2]}
