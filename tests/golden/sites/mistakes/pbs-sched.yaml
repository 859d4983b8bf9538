# What this scheduler cannot express.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
images: {base: {release: bookworm}}
systems: {base: {installer: image, image: base, arch: x86_64}}
nodes:
  "n[1-2]": {address: "10.1.0.10+{n}", mac: "02:00:00:00:00:{n:02x}", system: base, cpus: 2, gpus: 1, features: [fast]}
batch:
  type: torque
  scheduler: pbs_sched
  manage: all
  server: controller
  munge_key: {env: SECRET}
  config: batch.conf
  maui_limits: {queues: 2, features: 1, nodes: 1}
  kill_delay: 20h
  settings: [SlurmctldPort=7000, set server keep_completed = 60]
  fairshare: {shares: {root: 10, staff: 20}}
  queues:
    default: {needs: [fast]}
    1st.queue: {needs: [absent]}
    a-name-that-is-too-long: {users: [user1], groups: [staff]}
    route: {default: true, routes: [short], default_walltime: 1h}
    capped: {routes: [short], max_walltime: 1h}
    short: {max_walltime: 2h}
  reservations:
    night: {nodes: n1, queues: [short], days: weekdays, hours: "22:00-06:00"}
    day: {nodes: n2, queues: [short], hours: "08:00-12:00"}
