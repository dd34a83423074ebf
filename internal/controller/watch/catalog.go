package watch

import (
	"context"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"syncgate.dev/syncgate/internal/leancache"
	"syncgate.dev/syncgate/internal/webhooks"
)

// changes is what the catalog has yet to take in.
type changes struct {
	mu            sync.Mutex
	services      map[types.NamespacedName]*corev1.Service
	registrations bool
	wake          chan struct{}
}

func (c *changes) note(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *changes) service(name types.NamespacedName) { c.note(func() { c.services[name] = nil }) }
func (c *changes) registration()                     { c.note(func() { c.registrations = true }) }

func (c *changes) take() (services map[types.NamespacedName]*corev1.Service, registrations bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	services, registrations = c.services, c.registrations
	c.services, c.registrations = map[types.NamespacedName]*corev1.Service{}, false
	return services, registrations
}

// registrar is all that is kept of an object that registers webhooks.
type registrar struct {
	metav1.PartialObjectMetadata
	registrations []webhooks.Registration
}

func (v *View) watchKind(kind *webhooks.Kind, config *rest.Config) error {
	client, err := kind.Client(config)
	if err != nil {
		return err
	}
	v.kinds[kind] = leancache.New(client, leancache.Config[leancache.Object]{
		Resource: kind.Resource.Resource, PageSize: kind.PageSize,
		Keep: func(object leancache.Object) (leancache.Object, bool) {
			kept := &registrar{registrations: kind.Registrations(object)}
			kept.ObjectMeta = identity(object)
			return kept, len(kept.registrations) > 0
		},
		// A controller that is confined to namespaces may be denied every kind.
		Optional: len(v.scope.Namespaces) > 0,
		OnChange: func(types.NamespacedName) { v.changes.registration() },
		OnDenied: v.changes.registration,
	})
	return nil
}

// updateCatalog builds anew the Services that a change has touched, and returns those that differ.
func (v *View) updateCatalog() []types.NamespacedName {
	before := v.Catalog()
	touched, reread := v.changes.take()
	unreadable := before.Unreadable
	if reread {
		var all []webhooks.Registration
		unreadable = false
		for _, informer := range v.kinds {
			for _, object := range informer.List() {
				all = append(all, object.(*registrar).registrations...)
			}
			unreadable = unreadable || informer.Denied()
		}
		now := webhooks.ByService(all)
		for _, side := range []map[types.NamespacedName][]webhooks.Registration{v.registrations, now} {
			for name := range side {
				if !reflect.DeepEqual(v.registrations[name], now[name]) {
					touched[name] = nil
				}
			}
		}
		v.registrations = now
	}
	for name := range touched {
		if informer := inScope(v.services, name.Namespace); informer != nil {
			touched[name] = informer.Get(name)
		}
	}
	catalog, changed := before.With(v.registrations, touched)
	if catalog.Unreadable = unreadable; unreadable != before.Unreadable {
		changed = append(changed, catalog.Names()...)
	}
	v.catalog.Store(catalog)
	return changed
}

func (v *View) followCatalog(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-v.changes.wake:
		}
		for _, name := range v.updateCatalog() {
			v.on.Service(name)
		}
	}
}
