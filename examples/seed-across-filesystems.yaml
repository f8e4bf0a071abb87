# Seeding by rename fails with "Invalid cross-device link" when the staged files and the guest's
# /etc are on different file systems. holdfast copies instead. Add "size: 8192" with an image of
# 24 GiB, and the plan refuses to shrink it.
vms:
  gitlab:
    cpus: 2
    memory: 4096
    state: stopped
    disks:
      - {name: system, image: ./guest.qcow2}
    seed:
      salt_minion: {master: salt.example.com}
