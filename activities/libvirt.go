package activities

import (
	"sync/atomic"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/caller"
	"github.com/holdfast-vm/holdfast/internal/image"
	"github.com/holdfast-vm/holdfast/internal/libvirt"
	"github.com/holdfast-vm/holdfast/internal/seed"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// libvirtHost is the steps of one hypervisor.
type libvirtHost struct {
	host   *libvirt.Host
	keys   *fleet.Keyring
	env    caller.Env
	images *image.Store
	seeder *seed.Seeder
	// lastWanter is the domain that was last seen to want a base. Asking it first spares reading all the others.
	lastWanter atomic.Pointer[libvirt.DomainRef]
}

func newLibvirtHost(host fleet.Host, options Options) (driver, error) {
	env := caller.Env(options.Environ)
	connection, err := libvirt.Open(host.Libvirt, env)
	if err != nil {
		return nil, err
	}
	return &libvirtHost{
		host: connection, keys: options.Keys, env: env, seeder: seed.NewSeeder(env),
		images: image.NewStore(image.Config{CacheDir: options.CacheDir, AllowedDirs: options.ImageDirs, Env: env}),
	}, nil
}

func (h *libvirtHost) register(q queues) {
	serve(q, step.SurveyVMs, h.surveyVMs)
	serve(q, step.PlanVM, h.planVM)
	serve(q, step.ListVMs, h.listVMs)
	serve(q, step.AwaitGuest, h.awaitGuest)
	serve(q, step.ReadConsole, h.readConsole)

	serveChange(q, step.ClaimDomain, h.claimDomain)
	serveChange(q, step.ReserveAddresses, h.reserveAddresses)
	serveChange(q, step.DefineDomain, h.defineDomain)
	serveChange(q, step.RestoreDomain, h.restoreDomain)
	serveChange(q, step.PlugDevices, h.plugDevices)
	serveChange(q, step.StartDomain, h.startDomain)
	serveChange(q, step.StopDomain, h.stopDomain)
	serveChange(q, step.CutPower, h.cutPower)
	serveChange(q, step.RecordMinionKey, h.recordMinionKey)
	serve(q, step.CondemnDomain, h.condemnDomain)
	serveChange(q, step.UndefineDomain, h.undefineDomain)

	serveChange(q, step.RecordVolumes, h.recordVolumes)
	serve(q, step.CreateVolume, h.createVolumes)
	serveChange(q, step.AwaitDevicePath, h.awaitDevicePath)
	serve(q, step.UploadImage, h.uploadImage)
	serve(q, step.SeedImage, h.seedImage)
	serve(q, step.BuildCloudInitISO, h.buildCloudInitISO)
	serveChange(q, step.GrowDisk, h.growDisk)
	serve(q, step.RetireVolumes, h.retireVolumes)
	serveChange(q, step.DeleteVolume, h.deleteVolumes)
	serveChange(q, step.ForgetVolumes, h.forgetVolumes)
	serve(q, step.FindBase, h.findBase)
	serve(q, step.ReleaseBase, h.releaseBase)

	registerNetworks(q, h.host)
	registerPools(q, h.host)
}

func (h *libvirtHost) close() {
	h.seeder.Close()
	h.host.Close()
}
