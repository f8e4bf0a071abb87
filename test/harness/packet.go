package harness

import (
	"bytes"
	"fmt"
)

// Packet is a call, a reply or a piece of a stream, as a [Hook] sees it.
type Packet struct {
	// Proc and Args are those of the call that the packet belongs to.
	Proc Proc
	Args []byte
	// Body is the packet's own content.
	Body []byte
	// Stream marks the packets of an upload or download, and End the one that finishes it.
	Stream, End bool
	// Hole marks a stream packet that stands for a run of zeros.
	Hole bool
	// Failed marks an error.
	Failed bool
}

// Mentions reports whether the call's arguments hold the text, such as a volume's name.
func (p Packet) Mentions(text string) bool { return bytes.Contains(p.Args, []byte(text)) }

// Proc is a procedure of libvirt's RPC protocol, by its name there.
type Proc string

// Writes reports whether the procedure may change the host. One that is not known to only read does.
func (p Proc) Writes() bool {
	for _, name := range reads {
		if name == p {
			return false
		}
	}
	return true
}

func procedure(program, number uint32) Proc {
	switch {
	case program == qemuProgram && number == 3:
		return "DomainAgentCommand"
	case program != qemuProgram && reads[number] != "":
		return reads[number]
	case program != qemuProgram && writes[number] != "":
		return writes[number]
	default:
		return Proc(fmt.Sprintf("%#x/%d", program, number))
	}
}

var writes = map[uint32]Proc{
	11:  "DomainDefineXML",
	350: "DomainDefineXMLFlags",
	35:  "DomainUndefine",
	231: "DomainUndefineFlags",
	9:   "DomainCreate",
	196: "DomainCreateWithFlags",
	33:  "DomainShutdown",
	258: "DomainShutdownFlags",
	12:  "DomainDestroy",
	234: "DomainDestroyFlags",
	28:  "DomainResume",
	302: "DomainMigrateBegin3Params",
	303: "DomainMigratePrepare3Params",
	305: "DomainMigratePerform3Params",
	306: "DomainMigrateFinish3Params",
	307: "DomainMigrateConfirm3Params",
	164: "DomainAbortJob",
	142: "SecretDefineXML",
	146: "SecretUndefine",
	264: "DomainSetMetadata",
	29:  "DomainSetAutostart",
	160: "DomainAttachDeviceFlags",
	161: "DomainDetachDeviceFlags",
	174: "DomainUpdateDeviceFlags",
	251: "DomainBlockResize",
	41:  "NetworkDefineXML",
	49:  "NetworkUndefine",
	39:  "NetworkCreate",
	42:  "NetworkDestroy",
	291: "NetworkUpdate",
	48:  "NetworkSetAutostart",
	77:  "StoragePoolDefineXML",
	82:  "StoragePoolUndefine",
	79:  "StoragePoolBuild",
	78:  "StoragePoolCreate",
	80:  "StoragePoolDestroy",
	81:  "StoragePoolDelete",
	90:  "StoragePoolSetAutostart",
	93:  "StorageVolCreateXML",
	125: "StorageVolCreateXMLFrom",
	94:  "StorageVolDelete",
	260: "StorageVolResize",
	208: "StorageVolUpload",
	165: "StorageVolWipe",
	76:  "StoragePoolCreateXML",
	10:  "DomainCreateXML",
	185: "DomainSnapshotCreateXML",
	290: "DomainBlockCommit",
	345: "DomainBlockCopy",
	237: "DomainBlockJobAbort",
	336: "DomainFsthaw",
}

var reads = map[uint32]Proc{
	66:  "AuthList",
	1:   "ConnectOpen",
	2:   "ConnectClose",
	60:  "ConnectSupportsFeature",
	3:   "ConnectGetType",
	4:   "ConnectGetVersion",
	157: "ConnectGetLibVersion",
	110: "ConnectGetUri",
	59:  "ConnectGetHostname",
	7:   "ConnectGetCapabilities",
	342: "ConnectGetDomainCapabilities",
	344: "ConnectGetAllDomainStats",
	273: "ConnectListAllDomains",
	283: "ConnectListAllNetworks",
	281: "ConnectListAllStoragePools",
	284: "ConnectListAllInterfaces",
	6:   "NodeGetInfo",
	287: "ConnectListAllSecrets",
	141: "SecretLookupByUUID",
	143: "SecretGetXMLDesc",
	163: "DomainGetJobInfo",
	393: "ConnectCompareHypervisorCPU",
	23:  "DomainLookupByName",
	24:  "DomainLookupByUUID",
	14:  "DomainGetXMLDesc",
	212: "DomainGetState",
	16:  "DomainGetInfo",
	265: "DomainGetMetadata",
	15:  "DomainGetAutostart",
	194: "DomainGetBlockInfo",
	150: "DomainIsActive",
	183: "DomainHasManagedSaveImage",
	153: "NetworkIsPersistent",
	155: "StoragePoolIsPersistent",
	353: "DomainInterfaceAddresses",
	46:  "NetworkLookupByName",
	43:  "NetworkGetXMLDesc",
	44:  "NetworkGetAutostart",
	152: "NetworkIsActive",
	341: "NetworkGetDhcpLeases",
	84:  "StoragePoolLookupByName",
	88:  "StoragePoolGetXMLDesc",
	87:  "StoragePoolGetInfo",
	89:  "StoragePoolGetAutostart",
	154: "StoragePoolIsActive",
	83:  "StoragePoolRefresh",
	282: "StoragePoolListAllVolumes",
	92:  "StoragePoolListVolumes",
	91:  "StoragePoolNumOfVolumes",
	95:  "StorageVolLookupByName",
	96:  "StorageVolLookupByKey",
	97:  "StorageVolLookupByPath",
	98:  "StorageVolGetInfo",
	378: "StorageVolGetInfoFlags",
	99:  "StorageVolGetXMLDesc",
	100: "StorageVolGetPath",
	209: "StorageVolDownload",
	128: "InterfaceLookupByName",
	151: "DomainIsPersistent",
	186: "DomainSnapshotGetXMLDesc",
	274: "DomainListAllSnapshots",
	238: "DomainGetBlockJobInfo",
}

// FlushesDefinition reports whether this is the call by which holdfast has a domain saved again. It changes nothing.
func (p Packet) FlushesDefinition() bool { return p.Mentions("urn:holdfast:flush") }
