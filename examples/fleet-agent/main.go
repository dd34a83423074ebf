// Fleet-agent is a controller-runtime manager whose webhook answers from a dynamic
// factory outside the manager's cache, which discovery fills. It denies a ConfigMap
// that refers to something that does not exist, and until then would deny valid ones too.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	syncgate "syncgate.dev/syncgate/pkg/controllerruntime"
)

// Some sixty informers start at once.
const apiQPS, apiBurst = 100, 200

type options struct {
	manager        manager.Options
	webhook        webhook.Options
	statusAddress  string
	discoveryDelay time.Duration
	follow         bool
}

func main() {
	var o options
	flag.StringVar(&o.manager.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /readyz")
	flag.StringVar(&o.manager.Metrics.BindAddress, "metrics-bind-address", ":8080", "address of /metrics")
	flag.StringVar(&o.statusAddress, "status-bind-address", ":8082", "address of /sync-status")
	flag.StringVar(&o.webhook.Host, "webhook-host", "", "address to serve /validate on; if empty, all")
	flag.IntVar(&o.webhook.Port, "webhook-port", webhook.DefaultPort, "port to serve /validate on")
	flag.StringVar(&o.webhook.CertDir, "webhook-cert-path", "/tls", "directory of tls.crt and tls.key")
	flag.DurationVar(&o.discoveryDelay, "discovery-delay", 0, "begin discovery this late, as if the cluster were large")
	flag.BoolVar(&o.follow, "follow", true, "wait for the factory; false shows the wrong answers without that")
	flag.Parse()
	log.SetLogger(klog.Background())

	if err := run(signals.SetupSignalHandler(), o); err != nil {
		fmt.Fprintln(os.Stderr, "fleet-agent:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	cfg, err := config.GetConfig()
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	cfg.QPS, cfg.Burst = apiQPS, apiBurst
	cfg.WarningHandler = rest.NoWarnings{} // every resource includes the deprecated ones
	o.manager.WebhookServer = webhook.NewServer(o.webhook)
	mgr, err := syncgate.NewManager(cfg, o.manager, syncgate.Options{StatusAddress: o.statusAddress})
	if err != nil {
		return fmt.Errorf("make the manager: %w", err)
	}
	ctx = syncgate.WithDrain(ctx, mgr)

	dynamicClient, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("make the dynamic client: %w", err)
	}
	resources := &resources{factory: dynamicinformer.NewDynamicSharedInformerFactory(dynamicClient, 0)}
	if resources.discovery, err = discovery.NewDiscoveryClientForConfig(cfg); err != nil {
		return fmt.Errorf("make the discovery client: %w", err)
	}
	if o.follow {
		syncgate.Follow(mgr, resources.factory)
	}
	time.AfterFunc(o.discoveryDelay, func() { resources.run(ctx) })

	mgr.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: validator{resources}})
	return mgr.Start(ctx)
}
