# The same VMs for terraform-provider-libvirt 0.9.
terraform {
  required_providers {
    libvirt = { source = "dmacvicar/libvirt" }
  }
}

variable "uri" { type = string }
variable "image" { type = string }
variable "vms" { type = number }

provider "libvirt" { uri = var.uri }

resource "libvirt_volume" "base" {
  name   = "provider-base"
  pool   = "default"
  target = { format = { type = "qcow2" } }
  create = { content = { url = "file://${var.image}" } }
}

resource "libvirt_volume" "root" {
  count         = var.vms
  name          = "provider-${count.index}.qcow2"
  pool          = "default"
  capacity      = 10737418240
  target        = { format = { type = "qcow2" } }
  backing_store = { path = libvirt_volume.base.path, format = { type = "qcow2" } }
}

resource "libvirt_cloudinit_disk" "seed" {
  count     = var.vms
  name      = "provider-${count.index}"
  user_data = "#cloud-config\nhostname: provider-${count.index}\n"
  meta_data = "instance-id: provider-${count.index}\n"
}

resource "libvirt_volume" "seed" {
  count  = var.vms
  name   = "provider-${count.index}.iso"
  pool   = "default"
  create = { content = { url = libvirt_cloudinit_disk.seed[count.index].path } }
}

resource "libvirt_domain" "vm" {
  count       = var.vms
  name        = "provider-${count.index}"
  type        = "qemu"
  memory      = 512
  memory_unit = "MiB"
  os          = { type = "hvm", type_machine = "q35" }
  devices = {
    disks = [
      {
        driver = { type = "qcow2" }
        source = { volume = { pool = "default", volume = libvirt_volume.root[count.index].name } }
        target = { dev = "vda", bus = "virtio" }
      },
      {
        device = "cdrom"
        source = { volume = { pool = "default", volume = libvirt_volume.seed[count.index].name } }
        target = { dev = "sda", bus = "sata" }
      },
    ]
    interfaces = [{ model = { type = "virtio" }, source = { network = { network = "default" } } }]
  }
}
