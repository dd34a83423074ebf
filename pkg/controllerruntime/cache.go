package controllerruntime

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"syncgate.dev/syncgate/pkg/informers"
)

// trackCache hooks NewInformer, which every informer of the cache comes from. It
// does so from NewCache, because only there are the scheme and the mapper known.
func trackCache(options *manager.Options, tracker *informers.Tracker) {
	if own := options.Cache.HTTPClient; own != nil {
		observed := *own
		observed.Transport = tracker.WrapTransport(own.Transport)
		options.Cache.HTTPClient = &observed
	}
	newCache := options.NewCache
	if newCache == nil {
		newCache = cache.New
	}
	options.NewCache = func(config *rest.Config, o cache.Options) (cache.Cache, error) {
		newInformer := o.NewInformer
		if newInformer == nil {
			newInformer = toolscache.NewSharedIndexInformer
		}
		o.NewInformer = func(lw toolscache.ListerWatcher, object runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return &trackedInformer{SharedIndexInformer: newInformer(lw, object, resync, indexers), tracker: tracker, name: resourceName(o, object)}
		}
		return newCache(config, o)
	}
}

// resourceName returns "resource.group". The cache has just looked it up, so it takes no request.
func resourceName(o cache.Options, object runtime.Object) string {
	if gvk, err := apiutil.GVKForObject(object, o.Scheme); err == nil {
		if mapping, err := o.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version); err == nil {
			return mapping.Resource.GroupResource().String()
		}
	}
	return fmt.Sprintf("%T", object)
}

// trackedInformer is tracked for as long as it runs, so RemoveInformer removes it.
type trackedInformer struct {
	toolscache.SharedIndexInformer
	tracker *informers.Tracker
	name    string
}

func (i *trackedInformer) Run(stop <-chan struct{}) {
	i.tracker.Track(wait.ContextForChannel(stop), i.name, i.SharedIndexInformer)
	i.SharedIndexInformer.Run(stop)
}

// contextRunner is part of every informer since client-go 0.33, and called only by code that needs that version.
type contextRunner interface{ RunWithContext(context.Context) }

func (i *trackedInformer) RunWithContext(ctx context.Context) {
	i.SharedIndexInformer.(contextRunner).RunWithContext(i.tracker.Track(ctx, i.name, i.SharedIndexInformer))
}
