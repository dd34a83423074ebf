package podgate

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/internal/cli/printer"
	"syncgate.dev/syncgate/internal/gatedpod"
)

func TestEntry(t *testing.T) {
	const failure = "in spite of CertificateExpired: yesterday"
	for _, test := range []struct {
		gate            gatedpod.Gate
		summary, remedy string
		colour          printer.Colour
	}{
		{gatedpod.Gate{Open: true, Reason: gatedpod.Ready}, "Open (Ready) for 20h", "", printer.Green},
		{gatedpod.Gate{Open: true, Reason: gatedpod.Held, Message: failure, HeldSince: time.Now().Add(-20 * time.Minute)},
			"Open (Held) for 20m, and open for 20h", "Renew", printer.Yellow},
		{gatedpod.Gate{Open: true, Reason: gatedpod.OpenedAsLastResort, Message: failure}, "Open (OpenedAsLastResort) for 20h", "Renew", printer.Red},
		{gatedpod.Gate{Reason: "FromALaterRelease"}, "Closed (FromALaterRelease) for 20h", "Follow the message", printer.Red},
	} {
		entry := EntryOf(&corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{
			Type: gatedpod.DefaultConditionType, Status: test.gate.Status(), Reason: string(test.gate.Reason), Message: test.gate.Text(),
			LastTransitionTime: metav1.NewTime(time.Now().Add(-20 * time.Hour)),
		}}}}, gatedpod.DefaultConditionType)
		remedy := entry.Remedy(gatedpod.Commands{})
		if entry.Summary() != test.summary || entry.Colour() != test.colour || !strings.Contains(remedy, test.remedy) || (remedy == "") != (test.remedy == "") {
			t.Errorf("%s: got %q in colour %s, with the remedy %q", test.gate.Reason, entry.Summary(), entry.Colour(), remedy)
		}
	}
}
