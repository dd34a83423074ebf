package report

import (
	"errors"
	"io"
	"strings"
	"testing"

	"syncgate.dev/syncgate/internal/cli/printer"
)

func TestFindingsBeatGapsAndAdviceCountsForNothing(t *testing.T) {
	r, out := New(nil), printer.New(io.Discard, "")
	expect := func(want error) {
		t.Helper()
		if got := r.Write(out, "check", r, ""); !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	r.Advice = []Finding{{Check: "Hint"}}
	expect(nil)
	r.NotChecked = []Gap{{"One", "denied"}}
	expect(ExitCode(3))
	r.Findings = []Finding{{Check: "Two"}}
	expect(ExitCode(2))
}

func TestPrintGivesEachCauseOnce(t *testing.T) {
	r := New(nil)
	r.Findings = append(r.Findings, NewFinding("Broken", []string{"a", "b", "c", "d"}, "it\x1b is\nbroken", "Run:"+printer.Indent("mend")))
	r.NotChecked = []Gap{{"One", "denied"}, {"Two", "denied"}}
	var got strings.Builder
	r.print(printer.New(&got, ""), "4 pods")
	const want = `Broken: a, b, c and 1 more
  it is broken
  Fix: Run:
    mend

Not checked: One, Two
  denied

1 finding, but not everything could be checked. Examined 4 pods.
`
	if got.String() != want {
		t.Errorf("got:\n%s", &got)
	}
}
