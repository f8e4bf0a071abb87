package libvirt

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/internal/clock"
	"github.com/holdfast-vm/holdfast/internal/fault"
)

const (
	// watchInterval is how often a migration's progress is read.
	watchInterval = 250 * time.Millisecond
	// longestMigration is only a backstop. A migration's Watch ends it.
	longestMigration = 24 * time.Hour
)

// Route is the way from one host's QEMU to another's.
type Route struct {
	// Address is the destination's. Without one, the destination gives its host name.
	Address string
	// Exclusive has the destination listen on that address alone.
	Exclusive bool
	TLS       bool
}

// RouteTo returns the route to this host. Address may be empty, for the host in its URI.
func (h *Host) RouteTo(address string) Route {
	_, err := netip.ParseAddr(address)
	return Route{Address: cmp.Or(address, h.address.url.Hostname()), Exclusive: err == nil}
}

// Migration is a guest on its way to another host. Neither host's stored definition changes.
type Migration struct {
	Domain DomainRef
	Route  Route
	// Edit, when set, makes the running definition fit the destination.
	Edit func(*libvirtxml.Domain)
	// Disks are the targets of the drives whose top layers are mirrored to volumes that exist already.
	Disks []string
	// Watch is told how many bytes have been sent, of how many. Its error ends the migration.
	Watch func(sent, total int64) error
	// HandOver is called when both hosts hold the guest, paused. Once it succeeds, the source's is ended.
	// If it fails, both stay as they are. Without it the migration is only tried, and the guest stays at the source.
	HandOver func(context.Context) error
}

// Migrate makes libvirt's five calls itself, so that the hosts need no login to each other.
// The destination never lets the guest run by itself. So until HandOver, the source can always go on.
func (h *Host) Migrate(ctx context.Context, to *Host, m Migration) error {
	run, err := h.openMigration(ctx, to, m)
	if err != nil {
		return err
	}
	defer run.close()
	return run.carryOut(ctx)
}

func (h *Host) openMigration(ctx context.Context, to *Host, m Migration) (*migration, error) {
	source, err := h.hold(ctx)
	if err != nil {
		return nil, err
	}
	destination, err := to.hold(ctx)
	if err != nil {
		source.close()
		return nil, err
	}
	return &migration{Migration: m, source: source, destination: destination}, nil
}

func (m *migration) close() {
	m.destination.close()
	m.source.close()
}

// heldConnection is kept over several calls. When it closes, libvirt gives up what they have begun.
type heldConnection struct {
	host *Host
	*connection[*golibvirt.Libvirt]
}

func (h *Host) hold(ctx context.Context) (heldConnection, error) {
	conn, err := h.calls.take(ctx)
	return heldConnection{h, conn}, err
}

func (c heldConnection) close() {
	c.wire.retire()
	c.host.calls.give(c.connection)
}

func (c heldConnection) call(ctx context.Context, timeout time.Duration, call func(*golibvirt.Libvirt) error) error {
	watch := watchWire(ctx, c.wire, timeout, cancelGrace)
	defer watch.stop()
	return c.host.classify(call(c.client), c.wire, watch)
}

type migration struct {
	Migration
	source, destination heldConnection
	// Each call is given the cookie of the one before, and the definition and URI as they stand.
	cookie          []byte
	definition, uri string
}

func (m *migration) carryOut(ctx context.Context) error {
	if err := m.begin(ctx); err != nil {
		return err
	}
	// The calls that end a migration are worth making after a cancel too.
	steady := context.WithoutCancel(ctx)
	if err := m.prepare(ctx); err != nil {
		_ = m.confirm(steady, false) // closing the connection does the same
		return err
	}
	if err := m.perform(ctx); err != nil {
		return m.abandon(steady, err)
	}
	if m.HandOver == nil || ctx.Err() != nil {
		_ = m.finish(steady, false) // it fails by design
		return cmp.Or(m.confirm(steady, false), ctx.Err())
	}
	if err := m.finish(steady, true); err != nil {
		_ = m.confirm(steady, false) // whoever settles the move resumes the guest otherwise
		return err
	}
	if err := m.HandOver(steady); err != nil {
		return err
	}
	return m.confirm(steady, true)
}

// abandon ends the destination's QEMU after the guest could not be sent, and returns the cause.
func (m *migration) abandon(ctx context.Context, cause error) error {
	// The source only sees its stream break when the destination's daemon has gone.
	if lost := m.finish(ctx, false); fault.Is(lost, fault.Unreachable) && !m.gaveUp(cause) {
		return lost
	}
	return cause
}

// gaveUp reports whether Watch has ended the migration.
func (m *migration) gaveUp(err error) bool {
	_, stopped := err.(watchError) //nolint:errorlint // perform does not wrap it
	return stopped
}

type watchError struct{ error }

func (e watchError) Unwrap() error { return e.error }

func (m *migration) destinationFlags() uint32 {
	flags := golibvirt.MigrateLive | golibvirt.MigratePaused
	if len(m.Disks) > 0 {
		flags |= golibvirt.MigrateNonSharedInc
	}
	if m.Route.TLS {
		flags |= golibvirt.MigrateTLS
	}
	return uint32(flags)
}

// sourceFlags lock the definition, and slow a guest down that dirties its memory faster than that is sent.
func (m *migration) sourceFlags() uint32 {
	return m.destinationFlags() | uint32(golibvirt.MigrateChangeProtection|golibvirt.MigrateAutoConverge)
}

func (m *migration) parameters() (parameters []golibvirt.TypedParam) {
	add := func(field, value string) {
		if value != "" {
			parameters = append(parameters, golibvirt.TypedParam{Field: field, Value: *golibvirt.NewTypedParamValueString(value)})
		}
	}
	add(golibvirt.MigrateParamDestName, m.Domain.Name)
	add(golibvirt.MigrateParamDestXML, m.definition)
	add(golibvirt.MigrateParamURI, m.uri)
	if m.Route.Exclusive {
		add(golibvirt.MigrateParamListenAddress, m.Route.Address)
	}
	for _, target := range m.Disks {
		add(golibvirt.MigrateParamMigrateDisks, target)
	}
	return parameters
}

// uri leaves the port to the destination.
func (r Route) uri() string {
	switch address, _ := netip.ParseAddr(r.Address); {
	case r.Address == "":
		return ""
	case address.Is6():
		return "tcp://[" + r.Address + "]"
	default:
		return "tcp://" + r.Address
	}
}

// begin has the source check that the guest can go, and that the edited definition is the same machine.
func (m *migration) begin(ctx context.Context) error {
	m.uri = m.Route.uri()
	return m.source.call(ctx, callTimeout, func(l *golibvirt.Libvirt) (err error) {
		if m.Edit != nil {
			definition, err := readDefinition(l, m.Domain.handle(), golibvirt.DomainXMLSecure|golibvirt.DomainXMLMigratable)
			if err != nil {
				return err
			}
			m.Edit(definition)
			if m.definition, err = definition.Marshal(); err != nil {
				return err
			}
		}
		m.cookie, m.definition, err = l.DomainMigrateBegin3Params(m.Domain.handle(), m.parameters(), m.sourceFlags())
		return err
	})
}

// prepare starts the destination's QEMU, which listens for the guest.
func (m *migration) prepare(ctx context.Context) error {
	return m.destination.call(ctx, callTimeout, func(l *golibvirt.Libvirt) error {
		cookie, uri, err := l.DomainMigratePrepare3Params(m.parameters(), m.cookie, m.destinationFlags())
		if m.cookie = cookie; len(uri) > 0 {
			m.uri = uri[0]
		}
		return err
	})
}

// perform returns when the source has sent everything, and is paused.
func (m *migration) perform(ctx context.Context) error {
	sending, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	watching, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	go m.watch(watching, sending, giveUp)
	err := m.source.call(sending, longestMigration, func(l *golibvirt.Libvirt) (err error) {
		m.cookie, err = l.DomainMigratePerform3Params(m.Domain.handle(), nil, m.parameters(), m.cookie, golibvirt.DomainMigrateFlags(m.sourceFlags()))
		return err
	})
	if err != nil && sending.Err() != nil {
		return watchError{context.Cause(sending)}
	}
	return err
}

// watch reports progress while ctx lasts, and aborts the job once sending has ended.
func (m *migration) watch(ctx, sending context.Context, giveUp context.CancelCauseFunc) {
	for clock.Sleep(ctx, watchInterval) == nil {
		if sending.Err() != nil {
			// If this does not end the call, its connection is closed a little later.
			_ = m.source.host.tell(ctx, func(l *golibvirt.Libvirt) error { return l.DomainAbortJob(m.Domain.handle()) })
			continue
		}
		job, err := m.source.host.Job(ctx, m.Domain)
		if fault.Is(err, fault.Unreachable) {
			giveUp(err)
		} else if err := m.Watch(job.Done, job.Total); err != nil {
			giveUp(err)
		}
	}
}

func (m *migration) finish(ctx context.Context, keep bool) error {
	return m.destination.call(ctx, callTimeout, func(l *golibvirt.Libvirt) (err error) {
		_, m.cookie, err = l.DomainMigrateFinish3Params(m.parameters(), m.cookie, m.destinationFlags(), cancelledUnless(keep))
		return err
	})
}

// confirm ends the source's guest if it has gone, and otherwise resumes it.
func (m *migration) confirm(ctx context.Context, gone bool) error {
	return m.source.call(ctx, callTimeout, func(l *golibvirt.Libvirt) error {
		return l.DomainMigrateConfirm3Params(m.Domain.handle(), m.parameters(), m.cookie, m.sourceFlags(), cancelledUnless(gone))
	})
}

func cancelledUnless(succeeded bool) int32 {
	if succeeded {
		return 0
	}
	return 1
}

// Job is long work on a running domain, such as a migration.
type Job struct {
	Active      bool
	Done, Total int64
}

// Job is not active for a domain that is off.
func (h *Host) Job(ctx context.Context, domain DomainRef) (Job, error) {
	return ask(ctx, h, func(l *golibvirt.Libvirt) (Job, error) {
		kind, _, _, _, done, remaining, _, _, _, _, _, _, err := l.DomainGetJobInfo(domain.handle())
		job := Job{Active: kind != int32(golibvirt.DomainJobNone), Done: int64(done), Total: int64(done + remaining)}
		return job, unless(err, golibvirt.ErrOperationInvalid, golibvirt.ErrNoDomain)
	})
}
