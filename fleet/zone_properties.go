package fleet

// brands is a set of vmadm brands.
type brands uint8

const (
	bhyve brands = 1 << iota
	kvm
	joyent
	joyentMinimal
	lx

	hvm      = bhyve | kvm
	osZones  = joyent | joyentMinimal | lx
	anyBrand = hvm | osZones
)

// brandNames is in the order of the bits of brands.
var brandNames = []string{"bhyve", "kvm", "joyent", "joyent-minimal", "lx"}

// zoneProperty is what vmadm accepts under one name.
type zoneProperty struct {
	brands brands
	read   valueReader
	secret bool
	// parts are the properties of each element of a device collection.
	parts propertyTable
}

type propertyTable map[string]zoneProperty

var zoneProperties = propertyTable{
	// Identity.
	"alias":           {brands: anyBrand, read: freeText},
	"billing_id":      {brands: anyBrand, read: plainText},
	"brand":           {brands: anyBrand, read: oneOf(brandNames...)},
	"dns_domain":      {brands: osZones, read: plainText},
	"hostname":        {brands: anyBrand, read: plainText},
	"owner_uuid":      {brands: anyBrand, read: plainText},
	"package_name":    {brands: kvm | osZones, read: plainText},
	"package_version": {brands: kvm | osZones, read: plainText},
	"uuid":            {brands: anyBrand, read: uuidText},
	"zonename":        {brands: anyBrand, read: plainText},

	// Lifecycle.
	"archive_on_delete":        {brands: anyBrand, read: truthValue},
	"autoboot":                 {brands: anyBrand, read: truthValue},
	"do_not_inventory":         {brands: anyBrand, read: truthValue},
	"docker":                   {brands: joyentMinimal | lx, read: truthValue},
	"indestructible_delegated": {brands: anyBrand, read: truthValue},
	"indestructible_zoneroot":  {brands: anyBrand, read: truthValue},
	"init_name":                {brands: osZones, read: plainText},
	"kernel_version":           {brands: lx, read: plainText},
	"mdata_exec_timeout":       {brands: osZones, read: atLeast(0)},
	"nowait":                   {brands: osZones, read: truthValue},
	"restart_init":             {brands: osZones, read: truthValue},
	"zlog_max_size":            {brands: osZones, read: atLeast(0)},

	// Limits.
	"cpu_cap":             {brands: anyBrand, read: atLeast(0)},
	"cpu_shares":          {brands: anyBrand, read: atLeast(0)},
	"fs_allowed":          {brands: osZones, read: listOf(plainText)},
	"limit_priv":          {brands: anyBrand, read: listOf(plainText)},
	"max_locked_memory":   {brands: anyBrand, read: sizeIn(MiB, 0)},
	"max_lwps":            {brands: anyBrand, read: atLeast(0)},
	"max_msg_ids":         {brands: anyBrand, read: atLeast(0)},
	"max_physical_memory": {brands: anyBrand, read: sizeIn(MiB, 0)},
	"max_sem_ids":         {brands: anyBrand, read: atLeast(0)},
	"max_shm_ids":         {brands: anyBrand, read: atLeast(0)},
	"max_shm_memory":      {brands: anyBrand, read: sizeIn(MiB, 0)},
	"max_swap":            {brands: anyBrand, read: sizeIn(MiB, 256)},
	"ram":                 {brands: anyBrand, read: sizeIn(MiB, 0)},
	"tmpfs":               {brands: osZones, read: sizeIn(MiB, 0)},
	"zfs_io_priority":     {brands: anyBrand, read: atLeast(0)},

	// Virtual hardware.
	"bhyve_extra_opts": {brands: bhyve, read: plainText},
	"boot":             {brands: hvm, read: plainText},
	"bootrom":          {brands: bhyve, read: plainText},
	"com1":             {brands: bhyve, read: plainText},
	"com2":             {brands: bhyve, read: plainText},
	"cpu_type":         {brands: kvm, read: plainText},
	"disk_driver":      {brands: hvm, read: plainText},
	"nic_driver":       {brands: hvm, read: plainText},
	"qemu_extra_opts":  {brands: kvm, read: freeText},
	"qemu_opts":        {brands: kvm, read: freeText},
	"spice_opts":       {brands: kvm, read: plainText},
	"spice_password":   {brands: kvm, read: plainText, secret: true},
	"spice_port":       {brands: kvm, read: between(-1, 65535)},
	"vcpus":            {brands: hvm, read: atLeast(1)},
	"vga":              {brands: kvm, read: plainText},
	"virtio_txburst":   {brands: kvm, read: atLeast(0)},
	"virtio_txtimer":   {brands: kvm, read: atLeast(0)},
	"vnc_password":     {brands: hvm, read: plainText, secret: true},
	"vnc_port":         {brands: hvm, read: between(-1, 65535)},

	// Storage.
	"dataset_uuid":          {brands: osZones, read: uuidText},
	"delegate_dataset":      {brands: osZones, read: truthValue},
	"flexible_disk_size":    {brands: bhyve, read: sizeIn(MiB, 0)},
	"image_uuid":            {brands: anyBrand, read: uuidText},
	"quota":                 {brands: anyBrand, read: sizeIn(GiB, 0)},
	"zfs_data_compression":  {brands: osZones, read: plainText},
	"zfs_data_recsize":      {brands: osZones, read: atLeast(0)},
	"zfs_filesystem_limit":  {brands: anyBrand, read: optionalLimit},
	"zfs_root_compression":  {brands: anyBrand, read: plainText},
	"zfs_root_recsize":      {brands: anyBrand, read: atLeast(0)},
	"zfs_snapshot_limit":    {brands: anyBrand, read: optionalLimit},
	"zfs_storage_pool_name": {brands: kvm | osZones, read: poolName},
	"zone_dataset_uuid":     {brands: hvm, read: uuidText},
	"zpool":                 {brands: anyBrand, read: poolName},

	// Network.
	"firewall_enabled":   {brands: anyBrand, read: truthValue},
	"maintain_resolvers": {brands: osZones, read: truthValue},
	"resolvers":          {brands: anyBrand, read: listOf(ipAddress)},
	"routes":             {brands: anyBrand, read: flatMap},

	// Metadata.
	"customer_metadata":            {brands: anyBrand, read: flatMap, secret: true},
	"internal_metadata":            {brands: anyBrand, read: flatMap, secret: true},
	"internal_metadata_namespaces": {brands: anyBrand, read: listOf(attributeName)},
	"tags":                         {brands: anyBrand, read: flatMap},

	// Devices.
	"disks":       {brands: hvm, read: misshapenDevices, parts: diskProperties},
	"filesystems": {brands: osZones, read: misshapenDevices, parts: filesystemProperties},
	"nics":        {brands: anyBrand, read: misshapenDevices, parts: nicProperties},
	"pci_devices": {brands: bhyve, read: misshapenDevices, parts: pciProperties},
}

var diskProperties = propertyTable{
	"block_size":             {brands: hvm, read: atLeast(0)},
	"boot":                   {brands: hvm, read: truthValue},
	"compression":            {brands: hvm, read: plainText},
	"dangerous_allow_shrink": {brands: bhyve, read: truthValue},
	"guest_block_size":       {brands: bhyve, read: sectorSize},
	"image_name":             {brands: kvm, read: plainText},
	"image_size":             {brands: hvm, read: sizeIn(MiB, 0)},
	"image_uuid":             {brands: hvm, read: uuidText},
	"media":                  {brands: hvm, read: oneOf("disk", "cdrom")},
	"model":                  {brands: hvm, read: plainText},
	"nocreate":               {brands: hvm, read: truthValue},
	"notrim":                 {brands: bhyve, read: truthValue},
	"path":                   {brands: hvm, read: plainText},
	"pci_slot":               {brands: bhyve, read: plainText},
	"refreservation":         {brands: hvm, read: sizeIn(MiB, 0)},
	"size":                   {brands: hvm, read: sizeIn(MiB, 1)},
	"uuid":                   {brands: bhyve, read: uuidText},
	"zpool":                  {brands: hvm, read: poolName},
}

var nicProperties = propertyTable{
	"allow_dhcp_spoofing":      {brands: anyBrand, read: truthValue},
	"allow_ip_spoofing":        {brands: anyBrand, read: truthValue},
	"allow_mac_spoofing":       {brands: anyBrand, read: truthValue},
	"allow_restricted_traffic": {brands: anyBrand, read: truthValue},
	"allow_unfiltered_promisc": {brands: hvm, read: truthValue},
	"allowed_dhcp_cids":        {brands: kvm | osZones, read: listOf(plainText)},
	"allowed_ips":              {brands: anyBrand, read: listOf(plainText)},
	"blocked_outgoing_ports":   {brands: anyBrand, read: listOf(plainText)},
	"dhcp_server":              {brands: anyBrand, read: truthValue},
	"gateway":                  {brands: anyBrand, read: ipv4Address},
	"gateways":                 {brands: anyBrand, read: listOf(ipv4Address)},
	"interface":                {brands: anyBrand, read: plainText},
	"ip":                       {brands: anyBrand, read: plainText},
	"ips":                      {brands: anyBrand, read: listOf(nicAddress)},
	"mac":                      {brands: anyBrand, read: macAddress},
	"model":                    {brands: hvm, read: plainText},
	"mtu":                      {brands: anyBrand, read: between(576, 9000)},
	"netmask":                  {brands: anyBrand, read: ipv4Address},
	"network_uuid":             {brands: anyBrand, read: uuidText},
	"nic_tag":                  {brands: anyBrand, read: plainText},
	"primary":                  {brands: anyBrand, read: truthValue},
	"vlan_id":                  {brands: anyBrand, read: between(0, 4095)},
	"vrrp_primary_ip":          {brands: anyBrand, read: plainText},
	"vrrp_vrid":                {brands: anyBrand, read: between(0, 255)},
}

var filesystemProperties = propertyTable{
	"options": {brands: osZones, read: listOf(plainText)},
	"raw":     {brands: osZones, read: plainText},
	"source":  {brands: osZones, read: plainText},
	"target":  {brands: osZones, read: plainText},
	"type":    {brands: osZones, read: plainText},
}

var pciProperties = propertyTable{
	"path":     {brands: bhyve, read: plainText},
	"pci_slot": {brands: bhyve, read: plainText},
}

// normalize rewrites each value that can be read into its stored form.
func (t propertyTable) normalize(properties ZoneProperties) {
	for _, name := range sortedKeys(properties) {
		if property, known := t[name]; known {
			if value, err := property.read(properties[name]); err == nil {
				properties[name] = value
			}
		}
	}
}
