# Four tiny guests: a kernel and busybox each. The image lies beside the demo's copy of this file.
fleet: demo
defaults: {memory: 192MiB}

vms:
  web:
    count: 3
    disks:
      - {name: root, image: ./guest.qcow2}
  # The lab's stand-in for ZFS makes this disk's device link appear two seconds late.
  db:
    disks:
      - {name: root, image: ./guest.qcow2, pool: zfs-vms, size: 64MiB}
