# Nodes that would keep Torque's server from starting.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
images: {base: {release: bookworm}}
systems: {base: {installer: image, image: base, arch: x86_64}}
nodes:
  1n: {address: 10.1.0.11, mac: "02:00:00:00:00:01", system: base}
  n2: {address: 10.1.0.12, mac: "02:00:00:00:00:02", system: base, features: [10g]}
batch: {type: torque, server: controller}
