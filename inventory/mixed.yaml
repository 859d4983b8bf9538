# A university cluster that grew for years: four kinds of node under Torque and Maui.
version: 1
cluster: {name: mixed, domain: mixed.test}

networks:
  mgmt: {subnet: 10.20.0.0/16, head: 10.20.0.1, pool: 10.20.250.1-10.20.250.250}
  fabric: {subnet: 10.21.0.0/16}

ldap:
  upstream: ["ldaps://ldap.example.org"]
  base: dc=example,dc=org

repos:
  el9: {type: rpm, url: "https://mirror.example.org/el/9/BaseOS/x86_64/os"}
  site: {type: rpm, dir: rpms/}    # Torque and the InfiniBand tools

systems:
  el9: {installer: kickstart, release: rhel9, arch: x86_64, repos: [el9, site]}

profiles:
  common:
    system: el9
    admin_keys: [keys/admin.pub]
    mounts: {/home: "fs1:/export/home", /apps: "fs2:/export/apps", /data: "fs3:/export/data"}
    packages: [environment-modules]
    module_path: [/apps/modules]
  compute:
    extends: [common]
    packages+: [torque-mom]
    partitions:
      - {mount: /, size: 10GiB}
      - {mount: /scratch, size: rest}
    scratch: {purge: 12d}
  infiniband:
    interfaces: {ib0: "10.21.0.0+{n}"}
  xeon: {extends: [compute], cpus: 2, memory: 2GiB, features: [normal, em64t, gbit]}
  xeon-ib: {extends: [xeon, infiniband], features: [normal, em64t, mnox]}
  opteron: {extends: [compute], cpus: 4, memory: 4GiB, features: [opteron, gbit]}
  core2: {extends: [compute, infiniband], cpus: 2, memory: 4GiB, features: [townsend]}

nodes:                             # `provision discover` learns the MACs
  "login[1-2]": {address: "10.20.0.10+{n}", profile: common, role: login, packages+: [torque-client]}
  "fs[1-3]": {address: "10.20.0.20+{n}", role: storage}
  "node[001-086]": {address: "10.20.1.0+{n}", role: retired}
  "node[101-140]": {address: "10.20.1.0+{n}", profile: xeon}
  "node[141-164]": {address: "10.20.1.0+{n}", profile: xeon-ib}
  "node[201-225]": {address: "10.20.1.0+{n}", profile: opteron}
  "node[301-366]": {address: "10.20.1.0+{n}", profile: core2}

batch:
  type: torque
  scheduler: maui
  manage: all
  login: own-job
  kill_delay: 60s
  fairshare: true
  queues:
    route: {default: true, routes: [ls_normal, ls_long, s1, s2, s3]}
    s1: {needs: [em64t], max_walltime: 6h, default_walltime: 10m, max_nodes: 16}
    s2: {needs: [em64t, gbit], min_walltime: 6h, max_walltime: 48h, max_nodes: 16}
    s3: {needs: [em64t, gbit], min_walltime: 48h, max_walltime: 240h, max_nodes: 8, groups: [longjobs]}
    ls_normal: {needs: [em64t, gbit], max_walltime: 48h, default_walltime: 1m, max_nodes: 16, groups: [lifesci]}
    ls_long: {needs: [em64t, gbit], min_walltime: 48h, max_walltime: 240h, max_nodes: 4, groups: [lifesci]}

    serial: {routes: [swork, swork48h]}
    swork: {max_walltime: 6h, default_walltime: 10m, max_nodes: 1}
    swork48h: {needs: [gbit], min_walltime: 6h, max_walltime: 48h, max_nodes: 1}

    iband: {needs: [em64t, mnox], max_walltime: 72h, default_walltime: 10m, min_nodes: 2, max_nodes: 24}

    opteron: {routes: [oexpress, owork]}
    oexpress: {needs: [opteron], max_walltime: 1h, default_walltime: 10m, max_nodes: 4}
    owork: {needs: [opteron], min_walltime: 1h, max_walltime: 48h, max_nodes: 8}

    townsend: {routes: [texpress, twork]}
    texpress: {needs: [townsend], max_walltime: 1h, default_walltime: 10m, max_nodes: 4, groups: [townsend]}
    twork: {needs: [townsend], min_walltime: 1h, max_walltime: 24h, max_nodes: 32, groups: [townsend]}
  reservations:
    express: {nodes: node201, queues: [oexpress], days: weekdays, hours: "08:00-21:00"}
