//go:build go1.25

package registration

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestRunNeverGivesUpAndNeverSpins(t *testing.T) {
	for _, cause := range []error{apierrors.NewServiceUnavailable("etcd is away"), apierrors.NewBadRequest("a policy denies it")} {
		for _, pauses := range []*Backoff{nil, {Retries: 0}} {
			synctest.Test(t, func(t *testing.T) {
				registrar, times := failing("create", cause)
				registrar.Backoff = pauses
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if err := registrar.Run(ctx); err != nil || !errors.Is(registrar.Check(), cause) {
					t.Errorf("Run = %v and Check = %v", err, registrar.Check())
				}
				if n := len(*times); n < 200 || n > 305 {
					t.Errorf("%d attempts in an hour, want one about every 15 s", n)
				}
			})
		}
	}
}

func TestRunRefusesARegistrarWithNoClient(t *testing.T) {
	registrar := &Registrar{}
	if err := registrar.Run(t.Context()); err == nil || !errors.Is(registrar.Check(), err) {
		t.Errorf("Run = %v and Check = %v", err, registrar.Check())
	}
}
