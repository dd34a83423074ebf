package loopback

import (
	"net"
	"os/exec"
	"testing"
)

func TestAnAddressIsFreeWhileProcessesAreStarted(t *testing.T) {
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for range 300 {
			if err := exec.CommandContext(t.Context(), "true").Run(); err != nil {
				t.Error(err)
				return
			}
		}
	}()
	for range 2000 {
		address, err := Address()
		if err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", address.String())
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
