package libvirt

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	golibvirt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

// routePatience is how long a trial guest's stream may carry nothing. A firewall that drops it says no more than that.
const routePatience = 20 * time.Second

// TryRoute sends a trial guest, which never runs, to another host, and drops it on both.
// It returns the route with TLS, unless one of the hosts has no certificates for that.
func (h *Host) TryRoute(ctx context.Context, to *Host, guest *libvirtxml.Domain, route Route) (_ Route, err error) {
	domain := DomainRef{Name: guest.Name, UUID: uuid.MustParse(guest.UUID)}
	// A trial that was cut off leaves its guest, since libvirt migrates none that ends with its connection.
	drop := func(ctx context.Context) error { return cmp.Or(h.DropTrial(ctx, domain), to.DropTrial(ctx, domain)) }
	if err := drop(ctx); err != nil {
		return route, err
	}
	defer func() { err = cmp.Or(drop(context.WithoutCancel(ctx)), err) }()
	route.TLS = false
	if needsTLSTrial, err := h.tryInTheClear(ctx, to, guest, trialMigration(domain, route)); !needsTLSTrial {
		return route, err
	}
	route.TLS = true
	if err = h.Migrate(ctx, to, trialMigration(domain, route)); lacksCertificates(err) {
		route.TLS = false
		err = h.Migrate(ctx, to, trialMigration(domain, route))
	}
	return route, err
}

// DropTrial ends a trial guest, and removes the definition that it has for a moment.
func (h *Host) DropTrial(ctx context.Context, domain DomainRef) error {
	if err := h.CutPower(ctx, domain); err != nil {
		return err
	}
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		return unless(l.DomainUndefine(domain.handle()), golibvirt.ErrNoDomain, golibvirt.ErrOperationInvalid)
	})
}

func trialMigration(domain DomainRef, route Route) Migration {
	var began time.Time
	return Migration{Domain: domain, Route: route, Watch: func(sent, _ int64) error {
		if began = cmp.Or(began, time.Now()); sent == 0 && time.Since(began) > routePatience {
			return fault.Failed.Errorf("nothing got through in %s", routePatience)
		}
		return nil
	}}
}

// tryInTheClear starts the trial guest, and is the whole trial if the source has no certificates.
// A trial's time goes into starting and ending QEMU, so this does each on both hosts at once.
func (h *Host) tryInTheClear(ctx context.Context, to *Host, guest *libvirtxml.Domain, trial Migration) (needsTLSTrial bool, err error) {
	m, err := h.openMigration(ctx, to, trial)
	if err != nil {
		return false, err
	}
	defer m.close()
	if err := m.beginUnstarted(ctx, guest); err != nil {
		return false, err
	}
	var starting errgroup.Group
	starting.Go(func() error { return h.StartPaused(ctx, guest) })
	refusal := m.prepare(ctx)
	if err := starting.Wait(); err != nil {
		return false, err
	}
	if refusal != nil {
		// Its qemu.conf may insist on TLS. Any other cause will show again.
		return IsRefusal(refusal), refusal
	}

	steady, listener := context.WithoutCancel(ctx), *m
	// A source looks for its certificates before it connects. So if it has none, the destination still listens.
	if err := m.sendTo(ctx, listener, true); !lacksCertificates(err) {
		err = listener.abandon(steady, err)
		return err == nil || IsRefusal(err), err
	}
	if err := m.sendTo(ctx, listener, false); err != nil {
		return false, listener.abandon(steady, err)
	}
	var ending sync.WaitGroup
	defer ending.Wait()
	ending.Go(func() { _ = listener.finish(steady, false) }) // it fails by design
	return false, h.CutPower(steady, m.Domain)
}

// beginUnstarted gets the cookie without which the destination cannot listen. Before a guest
// has started, libvirt gives one only for an offline migration, and that needs a stored definition.
func (m *migration) beginUnstarted(ctx context.Context, guest *libvirtxml.Domain) error {
	document, err := guest.Marshal()
	if err != nil {
		return err
	}
	// Nothing is sent, but a source that insists on TLS looks for that flag.
	const flags = golibvirt.MigrateOffline | golibvirt.MigratePersistDest | golibvirt.MigrateTLS
	m.uri = m.Route.uri()
	return m.source.call(ctx, callTimeout, func(l *golibvirt.Libvirt) error {
		domain, err := l.DomainDefineXML(document)
		if err != nil {
			return err
		}
		if m.cookie, m.definition, err = l.DomainMigrateBegin3Params(domain, m.parameters(), uint32(flags)); err != nil {
			return err
		}
		return l.DomainUndefine(domain)
	})
}

// sendTo sends the trial guest to a destination that was prepared before, and keeps it on the source.
func (m *migration) sendTo(ctx context.Context, listener migration, withTLS bool) error {
	m.Route.TLS, m.definition = withTLS, ""
	if err := m.begin(ctx); err != nil {
		return err
	}
	m.cookie, m.uri = listener.cookie, listener.uri
	if err := m.perform(ctx); err != nil {
		return err
	}
	m.cookie = nil
	return m.confirm(context.WithoutCancel(ctx), false)
}

// lacksCertificates is false for certificates that are there and are refused, which is no reason to do without.
func lacksCertificates(err error) bool {
	refusal, ok := errors.AsType[golibvirt.Error](err)
	if !ok {
		return false
	}
	says := func(phrase string) bool { return strings.Contains(refusal.Message, phrase) }
	return says("TLS directory not configured") || says("TLS migration is not supported") ||
		says("Unable to access credentials") && says("No such file or directory")
}
