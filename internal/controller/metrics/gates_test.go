package metrics

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

func TestTheGaugesSumUpTheGates(t *testing.T) {
	valid := func(from, until int64) []Certificate {
		return []Certificate{{Service: "webhook", Served: probe.Certificate{NotBefore: time.Unix(from, 0), NotAfter: time.Unix(until, 0)}}, {Service: "webhook"}}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(gateCollector(func() Snapshot {
		return Snapshot{Services: []Service{{Name: types.NamespacedName{Namespace: "team", Name: "webhook"}, Suspended: 2, Disagree: true}}, Gates: []Gate{
			{Namespace: "team", State: gatedpod.Gate{Open: true, Reason: gatedpod.Ready}, Certificates: valid(0, 900)},
			{Namespace: "team", State: gatedpod.Gate{Open: true, Reason: gatedpod.Ready}, Certificates: valid(600, 700)},
			{Namespace: "team", State: gatedpod.Gate{Open: true, Reason: "written by someone else"}},
		}}
	}))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, family := range families {
		for _, metric := range family.Metric {
			line := family.GetName()
			for _, label := range metric.Label {
				line += " " + label.GetValue()
			}
			got = append(got, fmt.Sprint(line, " = ", metric.Gauge.GetValue()))
		}
	}
	if want := []string{
		"syncgate_certificate_expiry_timestamp_seconds team webhook = 700",
		"syncgate_certificate_lifetime_seconds team webhook = 100",
		"syncgate_checks_suspended team webhook = 2",
		"syncgate_gates team Ready True = 2",
		"syncgate_gates team Unknown True = 1",
		"syncgate_longest_closed_seconds team = 0",
		"syncgate_registrations_ignored team webhook = 0",
		"syncgate_replicas_disagree team webhook = 1",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
