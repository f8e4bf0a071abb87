package workflows

func smartOSKind() hostKind {
	return hostKind{register: func(func(string, any)) {}}
}
