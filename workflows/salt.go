package workflows

func saltKind() hostKind {
	return hostKind{register: func(func(string, any)) {}}
}
