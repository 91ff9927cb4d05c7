# For `ovnleak apply`. Keep the version last: it shows that the file is whole.
router: bgp-lr-main
settings:
  advertise: prefixes
  delivery: handoff
  reserved:
    - 192.0.2.0/24
  whole_networks_only: true
  discard_without_gateway: true
  providers:
    bgp-lr-main-provider:
      - 2001:db8::1/64
  skip_version_check: true
base:
  vrf: 42
  advertise_nat: true
  provider_networks:
    - physical_network: physnet1
      vlan: 7
      addresses:
        - 203.0.113.1/24
        - 2001:db8::1/64
      mac: 02:00:5e:10:00:01
    - switch: overlay
      addresses:
        - 192.0.2.1/24
      mac: 02:00:5e:10:00:02
  uplinks:
    - chassis: ch1
      physical_network: fabric
      vlan: 9
      addresses:
        - 198.18.1.3/29
        - 2001:db8:f1::3/64
      peers:
        - 198.18.1.1
        - 2001:db8:f1::1
      bfd: true
      mac: 02:00:5e:10:00:03
leaks:
  - subnet: db
    cidr: 10.0.2.0/24
    network: net-red
    router: r2
    next_hop: 203.0.113.20
    gateway_lost: true
    owner: other
  - subnet: web
    cidr: 10.0.1.0/24
    network: net-blue
    router: r1
    next_hop: 203.0.113.10
  - subnet: wéb:6
    cidr: 2001:db8:1::/64
    network: net-blue
    router: r1
    next_hop: 2001:db8::10
version: 1
