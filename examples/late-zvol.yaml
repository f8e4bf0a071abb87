# On a ZFS pool a volume's device link appears a moment after the volume, and an upload in
# between fails with "Unable to open stream ... No such file or directory". holdfast waits for it.
vms:
  foo:
    memory: 512
    disks:
      - {name: main, size: 10240, pool: zfs-vms, format: raw, image: ./guest.raw}
