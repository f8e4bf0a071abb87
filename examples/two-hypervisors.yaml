# Two hypervisors, reached with your own ssh. An anchor holds what their guests share.
fleet: shop

hosts:
  kvm1: {libvirt: "qemu+ssh://root@kvm1.example.com/system"}
  kvm2: {libvirt: "qemu+ssh://root@kvm2.example.com/system"}

x-web: &web
  count: 3
  memory: 2GiB
  max_unavailable: 1
  disks:
    - {name: root, image: ubuntu-24.04, size: 20GiB}
  nics:
    - bridge: br0
  cloud_init:
    ssh_authorized_keys: [~/.ssh/id_ed25519.pub]
    user_data: |
      #cloud-config
      # On a bridge, only the guest agent can tell the guest's address.
      packages: [qemu-guest-agent]
      runcmd:
        - systemctl start qemu-guest-agent

vms:
  web-a: {<<: *web, host: kvm1}
  web-b: {<<: *web, host: kvm2}
