# An ordinary user's own libvirt. It has no networks, so the guest reaches out through QEMU, and
# you reach it with: holdfast console sandbox
hosts:
  local: {libvirt: "qemu:///session"}

pools:
  sandbox: {path: /var/tmp/holdfast-sandbox}

vms:
  sandbox:
    disks:
      - {name: root, pool: sandbox, image: debian-12, size: 10GiB}
    nics:
      - user: true
    cloud_init:
      user_data: |
        #cloud-config
        # The first login, as debian, asks for a new password.
        password: change-me
