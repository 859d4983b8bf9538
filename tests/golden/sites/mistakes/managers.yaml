# Keys and credentials that do not suit the type of manager.
version: 1
cluster: {name: wrong, domain: wrong.test}
networks:
  mgmt: {subnet: 10.1.0.0/16, head: 10.1.0.1}
credentials:
  login: {user: admin, password: {env: SECRET}}
  v1: {snmp: v1, community: {env: SECRET}}
  v3: {snmp: v3, user: admin, password: {env: SECRET}}
racks:
  - rack: 1
    chassis:
      - {chassis: 1, name: c1, manager: {type: ipmi, address: 10.1.2.1, credentials: login}, blades: [{slot: 1, name: b1, address: 10.1.3.1}]}
      - {chassis: 2, name: c2, manager: {type: bladecenter, address: 10.1.2.2, credentials: login}, blades: [{slot: 1, name: b2, address: 10.1.3.2}]}
      - chassis: 3
        name: c3
        manager: {type: bladecenter, address: 10.1.2.3, credentials: v1, cipher_suite: 3, verify: false, system: a, firmware: uefi, console: {log: true}}
        blades: [{slot: 15, name: b3, address: 10.1.3.3}]
nodes:
  n1: {address: 10.1.0.11, manager: {type: bladecenter, address: 10.1.1.1, credentials: v1}}
  n2: {address: 10.1.0.12, manager: {type: ipmi, address: 10.1.1.2, credentials: v1}}
  n3: {address: 10.1.0.13, manager: {type: redfish, address: 10.1.1.3, credentials: v3}}
  n4: {address: 10.1.0.14, manager: {type: ipmi, address: 10.1.1.4, credentials: login, verify: false, system: a, console: {protocol: telnet, port: 23}}}
  n5: {address: 10.1.0.15, manager: {type: redfish, address: 10.1.1.5, credentials: login, cipher_suite: 3, console: {protocol: ssh}}}
  n6: {address: 10.1.0.16, manager: {type: redfish, address: 10.1.1.6, ca: keys/admin.pub, verify: false}}
  n7: {address: 10.1.0.17, manager: {type: ipmi}}
  "same[1-2]": {address: "10.1.0.20+{n}", manager: {type: ipmi, address: 10.1.1.8, credentials: login}}
  "twin[1-2]": {address: "10.1.0.30+{n}", manager: {type: redfish, address: 10.1.1.9, credentials: login}}
