# With many VMs at once, libvirt at random calls a cloud-init ISO "not found" just after its
# upload. holdfast knows that it made the volume, and asks again.
vms:
  node:
    count: 10
    memory: 192MiB
    disks:
      - {name: root, image: ./guest.qcow2}
    nics:
      - network: default
    cloud_init:
      user_data: |
        #cloud-config
        hostname: "{{name}}"
    wait: address
