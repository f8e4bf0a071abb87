# Each url is the publisher's link to its newest build. {arch} stands for a value of arches.
- name: debian-12
  user: debian
  url: https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-generic-{arch}.qcow2
  checksums: https://cloud.debian.org/images/cloud/bookworm/latest/SHA512SUMS
  arches: &debian {x86_64: amd64, aarch64: arm64}
- name: debian-13
  user: debian
  url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-{arch}.qcow2
  checksums: https://cloud.debian.org/images/cloud/trixie/latest/SHA512SUMS
  arches: *debian
- name: ubuntu-24.04
  user: ubuntu
  url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-{arch}.img
  checksums: https://cloud-images.ubuntu.com/releases/noble/release/SHA256SUMS
  arches: *debian
