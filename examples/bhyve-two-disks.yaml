# vmadm changes disks only while a zone is stopped. Applied after bhyve-one-disk.yaml, this stops
# the zone, adds the disk and starts the zone again.
hosts:
  smart1: {smartos: local}
zones:
  bhyvetest:
    config: {auto_import: true, kvm_reboot: true, reprovision: True}
    vmconfig:
      alias: bhyvetest
      hostname: bhyvetest
      brand: bhyve
      bootrom: uefi
      cpu_cap: 200
      max_physical_memory: 2042
      quota: 5
      flexible_disk_size: 14592
      vnc_port: 0
      zfs_root_compression: lz4
      resolvers: ["2001:db8::1", 192.0.2.1]
      tags: {managed: true}
      disks:
        disk0: {boot: true, model: virtio, size: 10240}
        disk1: {boot: false, model: virtio, size: 4096}
      nics:
        "00:22:06:03:10:46":
          {nic_tag: trunk, vlan_id: 110, mtu: 9000, model: virtio, primary: true,
           ips: [192.0.2.46/24, "2001:db8::46/64"], gateways: [192.0.2.1]}
