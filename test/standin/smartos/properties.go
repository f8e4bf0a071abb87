package smartos

import "strings"

// rule lets some brands use some properties in some actions. The brands are
// bhyve, kvm, joyent, joyent-minimal and lx, as b, k, j, m and l. The actions are
// create, update, and adding a device, as c, u and a.
type rule struct{ kind, brands, actions, names string }

var rules = []rule{
	{"boolean", "b", "au", `disks.notrim`},
	{"boolean", "b", "u", `disks.dangerous_allow_shrink`},
	{"boolean", "bk", "a", `disks.nocreate`},
	{"boolean", "bk", "au", `disks.boot nics.allow_unfiltered_promisc`},
	{"boolean", "bkjml", "au", `nics.allow_dhcp_spoofing nics.allow_ip_spoofing nics.allow_mac_spoofing nics.allow_restricted_traffic
		nics.dhcp_server nics.primary`},
	{"boolean", "bkjml", "cu", `archive_on_delete autoboot do_not_inventory firewall_enabled indestructible_delegated indestructible_zoneroot`},
	{"boolean", "jml", "c", `delegate_dataset nowait`},
	{"boolean", "jml", "cu", `maintain_resolvers restart_init`},
	{"boolean", "ml", "cu", `docker`},
	{"flat-object", "bkjml", "c", `customer_metadata internal_metadata routes tags`},
	{"flat-object", "bkjml", "u", `set_customer_metadata set_internal_metadata set_routes set_tags`},
	{"integer", "b", "au", `disks.size`},
	{"integer", "b", "cu", `flexible_disk_size`},
	{"integer", "bk", "a", `disks.block_size disks.image_size`},
	{"integer", "bk", "au", `disks.refreservation`},
	{"integer", "bk", "cu", `vcpus vnc_port`},
	{"integer", "bkjml", "au", `nics.mtu nics.vlan_id nics.vrrp_vrid`},
	{"integer", "bkjml", "cu", `cpu_cap cpu_shares max_locked_memory max_lwps max_msg_ids max_physical_memory max_sem_ids max_shm_ids
		max_shm_memory max_swap quota ram zfs_filesystem_limit zfs_io_priority zfs_root_recsize zfs_snapshot_limit`},
	{"integer", "jml", "c", `mdata_exec_timeout`},
	{"integer", "jml", "cu", `tmpfs zfs_data_recsize zlog_max_size`},
	{"integer", "k", "a", `disks.size`},
	{"integer", "k", "cu", `spice_port virtio_txburst virtio_txtimer`},
	{"list", "b", "u", `remove_pci_devices`},
	{"list", "bk", "u", `remove_disks`},
	{"list", "bkjml", "au", `nics.allowed_ips nics.blocked_outgoing_ports nics.gateways nics.ips`},
	{"list", "bkjml", "cu", `internal_metadata_namespaces limit_priv resolvers`},
	{"list", "bkjml", "u", `remove_customer_metadata remove_filesystems remove_internal_metadata remove_nics remove_routes remove_tags`},
	{"list", "jml", "au", `filesystems.options`},
	{"list", "jml", "cu", `fs_allowed`},
	{"list", "kjml", "au", `nics.allowed_dhcp_cids`},
	{"object-array", "b", "cu", `add_pci_devices pci_devices`},
	{"object-array", "b", "u", `update_pci_devices`},
	{"object-array", "bk", "c", `disks`},
	{"object-array", "bk", "u", `add_disks update_disks`},
	{"object-array", "bkjml", "c", `nics`},
	{"object-array", "bkjml", "u", `add_nics update_nics`},
	{"object-array", "jml", "c", `filesystems`},
	{"object-array", "kjml", "u", `add_filesystems update_filesystems`},
	{"string", "b", "au", `disks.guest_block_size disks.pci_slot pci_devices.path pci_devices.pci_slot`},
	{"string", "b", "cu", `bhyve_extra_opts bootrom com1 com2`},
	{"string", "bk", "a", `disks.zpool`},
	{"string", "bk", "au", `disks.compression disks.media disks.model disks.path nics.model`},
	{"string", "bk", "cu", `boot disk_driver nic_driver vnc_password`},
	{"string", "bkjml", "au", `nics.gateway nics.interface nics.ip nics.mac nics.netmask nics.nic_tag nics.vrrp_primary_ip`},
	{"string", "bkjml", "c", `brand zonename`},
	{"string", "bkjml", "cu", `alias billing_id hostname owner_uuid zfs_root_compression`},
	{"string", "jml", "au", `filesystems.raw filesystems.source filesystems.target filesystems.type`},
	{"string", "jml", "cu", `dns_domain init_name zfs_data_compression`},
	{"string", "k", "au", `disks.image_name`},
	{"string", "k", "cu", `cpu_type qemu_extra_opts qemu_opts spice_opts spice_password vga`},
	{"string", "kjml", "cu", `package_name package_version`},
	{"string", "l", "cu", `kernel_version`},
	{"uuid", "b", "au", `disks.uuid`},
	{"uuid", "bk", "a", `disks.image_uuid`},
	{"uuid", "bk", "c", `zone_dataset_uuid`},
	{"uuid", "bkjml", "au", `nics.network_uuid`},
	{"uuid", "bkjml", "c", `image_uuid uuid`},
	{"uuid", "jml", "c", `dataset_uuid`},
	{"zpool", "bkjml", "c", `zpool`},
	{"zpool", "kjml", "c", `zfs_storage_pool_name`},
}

var brandLetters = map[string]string{"bhyve": "b", "kvm": "k", "joyent": "j", "joyent-minimal": "m", "lx": "l"}

// property returns a property's type, and what a brand may do with it. A device's is named as in "disks.size".
func property(name, brand string) (kind, actions string) {
	for _, r := range rules {
		for listed := range strings.FieldsSeq(r.names) {
			if listed == name {
				if kind = r.kind; strings.Contains(r.brands, brandLetters[brand]) {
					actions = r.actions
				}
			}
		}
	}
	return kind, actions
}

// bounds are the least and most of the integers that are not simply zero or more.
var bounds = map[string][2]int{
	"max_swap": {256, unbounded}, "vcpus": {1, unbounded}, "vnc_port": {-1, unbounded}, "spice_port": {-1, unbounded},
	"nics.mtu": {576, 9000}, "nics.vlan_id": {0, 4095}, "nics.vrrp_vrid": {0, 255},
}

const unbounded = 1 << 53
