package workflows

func libvirtKind() hostKind {
	return hostKind{register: func(func(string, any)) {}}
}
