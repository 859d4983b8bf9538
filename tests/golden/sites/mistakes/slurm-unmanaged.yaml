# Keys that do nothing without `manage: all`, or with this batch system.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
nodes:
  n1: {address: 10.1.0.11, cpus: 2, features: [1st, a.b]}
batch:
  type: slurm
  scheduler: maui
  server: controller
  munge_key: {env: SECRET}
  config: batch.conf
  reload: "true"
  kill_delay: 1m
  fairshare: true
  settings: [MaxJobCount=100]
  queues: {main: {default: true}}
