# Two web servers and a database, on a network of their own with fixed addresses.
fleet: lab

defaults:
  memory: 1GiB
  cloud_init:
    ssh_authorized_keys: [~/.ssh/id_ed25519.pub]
  wait: cloud-init

networks:
  lab: {mode: nat, subnet: 192.168.150.0/24}

vms:
  web:
    count: 2
    disks:
      - {name: root, image: debian-12, size: 10GiB}
    nics:
      - {network: lab, address: 192.168.150.11}    # web-2 gets .12
    cloud_init:
      user_data: |
        #cloud-config
        packages: [nginx]
        runcmd:
          - echo "This is {{name}}." >/var/www/html/index.html
  db:
    cpus: 2
    memory: 2GiB
    disks:
      - {name: root, image: debian-12, size: 10GiB}
      - {name: data, size: 50GiB}
    nics:
      - {network: lab, address: 192.168.150.20}
    cloud_init:
      user_data: |
        #cloud-config
        fs_setup:
          - {device: /dev/disk/by-id/virtio-data, filesystem: ext4, label: data}
        mounts:
          - [LABEL=data, /srv]
