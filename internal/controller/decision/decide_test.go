package decision

import (
	"strings"
	"testing"
	"time"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

func TestDecide(t *testing.T) {
	const missing, stale = gatedpod.CABundleMissing, gatedpod.InformersStale
	witness, certificateWitness, closedForCertificate := sibling(), sibling(verified), closedAs(gatedpod.CertificateUntrusted)
	alsoClosed := func(n int) given { return siblings(n, closedAs(gatedpod.StatusUnreachable), silent) }
	for sentence, test := range map[string]struct {
		in   Input
		want string
	}{
		"a pod that passes opens":                              {input(), "True/Ready"},
		"nothing is written before the first probe":            {input(noResult), "False/"},
		"the first failure gives the reason":                   {input(unsynced, untrusted), "False/InformersNotSynced"},
		"a status endpoint spares the wait for the kubelet":    {input(unready), "True/Ready"},
		"without one the kubelet decides":                      {input(isOpen, noEndpoint, unready), "False/ContainersNotReady"},
		"the pod's own word closes at once":                    {input(isOpen, unsynced), "False/InformersNotSynced"},
		"also beside a bad annotation":                         {input(isOpen, unsynced, badConfig), "False/InformersNotSynced"},
		"a stop closes at once":                                {input(isOpen, stopped), "False/ContainersNotReady"},
		"a restart closes before any probe":                    {input(isOpen, restarted, noResult), "False/ContainersNotReady"},
		"a restart that no one saw waits for one probe":        {input(isOpen, restarted, noResult, foundSo), "True/Ready"},
		"a restarted pod needs no witness":                     {input(isOpen, restarted, untrusted), "False/CertificateUntrusted"},
		"one miss changes nothing":                             {input(isOpen, oneMiss, witness), "True/Ready"},
		"a shared failure with no sibling is held":             {input(isOpen, untrusted), "True/Held"},
		"a witness closes it":                                  {input(isOpen, untrusted, certificateWitness), "False/CertificateUntrusted"},
		"a pass from before the failure is no witness":         {input(isOpen, untrusted, sibling(verified, triedAgo(2*time.Minute))), "True/Held"},
		"nor is a failure from before the pass":                {input(isOpen, untrusted, triedAgo(2*time.Second), sibling(handshake("", time.Second))), "True/Held"},
		"siblings get a moment to answer":                      {input(isOpen, handshake(missing, time.Second), sibling(verified, noResult)), "True/Ready"},
		"no Service loses its last replica":                    {input(isOpen, untrusted, certificateWitness, secondService), "True/Held"},
		"stale needs 90 s of passing after it began":           {input(isOpen, status(stale, 89*time.Second), witness), "True/Held"},
		"and after the witness itself recovered":               {input(isOpen, status(stale, time.Hour), sibling(status("", 89*time.Second))), "True/Held"},
		"and then closes":                                      {input(isOpen, status(stale, 91*time.Second), witness), "False/InformersStale"},
		"a hand-off waits as long":                             {input(isOpen, errs, handsOff, sibling(answers)), "True/Held"},
		"another error does not":                               {input(isOpen, errs, sibling(answers)), "False/WebhookCallFailed"},
		"a gate is held again when its witness goes":           {input(closedForCertificate, untrusted), "True/Held"},
		"but not while the witness is merely unprobed":         {input(closedForCertificate, untrusted, sibling(verified, noResult)), "False/CertificateUntrusted"},
		"nor after a restart":                                  {input(closedForCertificate, untrusted, restarted), "False/CertificateUntrusted"},
		"nor if it said it was not ready and then fell silent": {input(gate(false, gatedpod.InformersNotSynced), silent), "False/StatusUnreachable"},
		"but it is once it has taken that back":                {input(gate(false, gatedpod.InformersNotSynced), untrusted), "True/Held"},
		"and after a blip of the kubelet":                      {input(blipped, silent), "True/Held"},
		"unless it has a witness then":                         {input(blipped, silent, witness), "False/StatusUnreachable"},

		"a witness need not have the gate":             {input(isOpen, silent, sibling(ungated)), "False/StatusUnreachable"},
		"nor pass another check":                       {input(isOpen, silent, wrongAnswer, sibling(wrongAnswer)), "False/StatusUnreachable"},
		"but it must be one that can be called":        {input(isOpen, silent, verified, sibling(untrusted)), "True/Held"},
		"it must be Ready":                             {input(isOpen, silent, sibling(notReady)), "True/Held"},
		"not opened as a last resort":                  {input(isOpen, silent, sibling(lastResorted)), "True/Held"},
		"not restarted":                                {input(isOpen, silent, sibling(restarted)), "True/Held"},
		"and not about to be closed":                   {input(isOpen, silent, sibling(closing)), "True/Held"},
		"a planned check with no result opens nothing": {input(check(&probe.Kind{}, "", 0), noResult), "False/"},

		"a suspended check holds back no new pod":   {input(silent, sibling(silent)), "True/Held"},
		"unless it fails in another way":            {input(status(gatedpod.StatusInvalid, 0), sibling(silent)), "False/StatusInvalid"},
		"or the kubelet says that it is not ready":  {input(silent, unready, sibling(silent)), "False/StatusUnreachable"},
		"or for its certificate":                    {input(untrusted, sibling(untrusted)), "False/CertificateUntrusted"},
		"or it has no last resort":                  {input(silent, never, sibling(silent)), "False/StatusUnreachable"},
		"or it is strict, and has not verified":     {input(silent, strict, sibling(silent)), "False/StatusUnreachable"},
		"one replica that passes keeps it in force": {input(silent, sibling(silent), witness), "False/StatusUnreachable"},
		"our own object holds back no first pod":    {input(errs, ourFault), "True/Held"},
		"but one beside a replica that copes":       {input(errs, ourFault, sibling(answers)), "False/WebhookCallFailed"},

		"a wrong answer keeps a first pod closed":       {input(wrongAnswer), "False/CanaryFailed"},
		"it closes an open one where most pass":         {input(isOpen, wrongAnswer, siblings(2, rightAnswer)), "False/CanaryFailed"},
		"once the new policy could have reached them":   {input(isOpen, check(probe.Canary, gatedpod.CanaryFailed, time.Second), siblings(2, rightAnswer)), "True/Ready"},
		"and each has been asked since":                 {input(isOpen, wrongAnswer, sibling(rightAnswer), sibling(rightAnswer, triedAgo(time.Hour))), "True/Held"},
		"not where most fail":                           {input(isOpen, wrongAnswer, sibling(wrongAnswer), sibling(rightAnswer)), "True/Held"},
		"and then a new pod that answers alike opens":   {input(wrongAnswer, siblings(2, wrongAnswer), sibling(rightAnswer)), "True/Held"},
		"half is not enough":                            {input(isOpen, wrongAnswer, sibling(rightAnswer)), "True/Held"},
		"unless the other has never passed it":          {input(isOpen, wrongAnswer, sibling(rightAnswer), sawItSet), "False/CanaryFailed"},
		"as opposed to having passed it once":           {input(isOpen, wrongAnswer, sibling(rightAnswer), sawItSet, regressed), "True/Held"},
		"a wrong answer stands while there is no other": {input(closedAs(gatedpod.CanaryFailed), wrongAnswer, thenMisses, siblings(2, rightAnswer)), "False/CanaryFailed"},
		"a bad canary holds back no pod":                {input(badCanary, never), "True/Held"},
		"it closes nothing":                             {input(isOpen, badCanary, witness), "True/Held"},
		"and hides no failure":                          {input(isOpen, badCanary, wrongAnswer, siblings(2, badCanary, rightAnswer)), "False/CanaryFailed"},

		"the budget is half, rounded up":                {input(isOpen, silent, siblings(2), alsoClosed(2)), "False/StatusUnreachable"},
		"and no more":                                   {input(isOpen, silent, siblings(2), alsoClosed(3)), "True/Held"},
		"it is one for all failures":                    {input(isOpen, errs, siblings(2, answers), alsoClosed(3)), "True/Held"},
		"but a wrong certificate":                       {input(isOpen, untrusted, siblings(2, verified), alsoClosed(3)), "False/CertificateUntrusted"},
		"a pod that another controller reaches is held": {input(isOpen, silent, witness, rescued), "True/Held"},
		"the controller's own timeout closes nothing":   {input(isOpen, silent, inconclusive, witness), "True/Held"},
		"not even after a restart that no one saw":      {input(isOpen, restarted, foundSo, oneMiss), "True/Ready"},

		"a registration that does not matter has no veto": {input(verified, untrusted, ignorable), "True/Ready"},
		"unless no other accepts the certificate":         {input(untrusted, ignorable), "False/CertificateUntrusted"},
		"or a sibling passes it":                          {input(verified, untrusted, ignorable, sibling(verified, verified)), "False/CertificateUntrusted"},
		"one that matters has":                            {input(verified, untrusted), "False/CertificateUntrusted"},

		"the last resort comes after 60 s":             {input(silent, failing(time.Minute), lost(0)), "True/OpenedAsLastResort"},
		"no sooner":                                    {input(silent, failing(59*time.Second)), "False/StatusUnreachable"},
		"for a wrong answer, 60 s after the last went": {input(wrongAnswer, failing(time.Hour), lost(time.Minute)), "True/OpenedAsLastResort"},
		"and not before":                               {input(wrongAnswer, failing(time.Hour), lost(59*time.Second)), "False/CanaryFailed"},
		"10 minutes if it allows what they denied":     {input(wrongAnswer, allows, wasPassed, failing(time.Hour), lost(9*time.Minute)), "False/CanaryFailed"},
		"unless the pod says how long":                 {input(wrongAnswer, allows, wasPassed, lastResort(time.Minute), failing(time.Hour), lost(time.Minute)), "True/OpenedAsLastResort"},
		"also beside replicas that cannot be called":   {input(verified, wrongAnswer, failing(time.Hour), sibling(untrusted)), "True/OpenedAsLastResort"},
		"never on the pod's own word":                  {input(unsynced, failing(time.Hour)), "False/InformersNotSynced"},
		"even behind a bad annotation":                 {input(unsynced, badConfig, failing(time.Hour)), "False/InvalidConfig"},
		"nor the kubelet's":                            {input(silent, unready, failing(time.Hour)), "False/StatusUnreachable"},
		"nor against an override":                      {input(silent, override("closed"), failing(time.Hour)), "False/Overridden"},
		"nor when every registration refuses":          {input(untrusted, failing(time.Hour)), "False/CertificateUntrusted"},
		"even if it then misses one handshake":         {input(untrusted, thenMisses, failing(time.Hour)), "False/WebhookUnreachable"},
		"one miss does not take back a pod's word":     {input(unsynced, thenMisses, failing(time.Hour)), "False/WebhookUnreachable"},
		"unless the Service has other traffic":         {input(untrusted, otherTraffic, failing(time.Hour)), "True/OpenedAsLastResort"},
		"or one accepts":                               {input(untrusted, verified, failing(time.Hour)), "True/OpenedAsLastResort"},
		"but never for a certificate when strict":      {input(untrusted, verified, strict, failing(time.Hour)), "False/CertificateUntrusted"},
		"it stands without a witness":                  {input(lastResorted, silent), "True/OpenedAsLastResort"},
		"closes with one, whatever the budget":         {input(lastResorted, silent, siblings(2), alsoClosed(3)), "False/StatusUnreachable"},
		"closes on the pod's own word":                 {input(lastResorted, unsynced), "False/InformersNotSynced"},
		"and turns Ready on a pass":                    {input(lastResorted), "True/Ready"},

		"a flapping pod reopens late":      {input(blipped, flapping, witness), "False/ContainersNotReady"},
		"new containers never do":          {input(blipped, flapping, restarted, witness), "True/Ready"},
		"nor a pod that its Service needs": {input(blipped, flapping), "True/Ready"},
		"nor one whose witness is gone":    {input(closedForCertificate, untrusted, flapping), "True/Held"},
		"an automatic gate gives way":      {input(untrusted, automatic, certificateWitness), "True/OpenedAfterTimeout"},
		"not before two minutes":           {input(untrusted, automatic, restarted, certificateWitness), "False/CertificateUntrusted"},
		"nor where two replicas pass":      {input(untrusted, automatic, siblings(2, verified)), "False/CertificateUntrusted"},

		"a bad value keeps a gate closed":                      {input(badConfig, openAfter(0)), "False/InvalidConfig"},
		"a bad value never closes one":                         {input(isOpen, badConfig, witness), "True/Held"},
		"an override is read first":                            {input(badConfig, stopped, override("open")), "True/Overridden"},
		"a release stands":                                     {input(gate(true, gatedpod.Released), restarted, unsynced), "True/Released"},
		"except against an order to close":                     {input(gate(true, gatedpod.Released), override("closed")), "False/Overridden"},
		"open-after opens what has never passed":               {input(unsynced, openAfter(10*time.Minute)), "True/OpenedAfterTimeout"},
		"not early":                                            {input(unsynced, openAfter(11*time.Minute)), "False/InformersNotSynced"},
		"not what has passed before":                           {input(isOpen, unsynced, openAfter(0)), "False/InformersNotSynced"},
		"not what does not run":                                {input(stopped, openAfter(0)), "False/ContainersNotReady"},
		"and it holds, even without the annotation":            {input(gate(true, gatedpod.OpenedAfterTimeout), unsynced), "True/OpenedAfterTimeout"},
		"an empty bundle is waited for":                        {input(handshake(missing, 59*time.Second)), "False/CABundleMissing"},
		"for 60 s":                                             {input(handshake(missing, time.Minute)), "True/OpenedUnverified"},
		"counted from when all else passes":                    {input(handshake(missing, time.Hour), status("", time.Second)), "False/CABundleMissing"},
		"for ever under strict":                                {input(handshake(missing, time.Hour), strict), "False/CABundleMissing"},
		"a wrong bundle never opens, even beside an empty one": {input(handshake(missing, time.Hour), untrusted), "False/CertificateUntrusted"},
		"a wrong bundle that comes later is a shared failure":  {input(gate(true, gatedpod.OpenedUnverified), untrusted), "True/Held"},
	} {
		if got := describe(Decide(test.in).Verdicts[0].To); got != test.want {
			t.Errorf("%s: got %s, want %s", sentence, got, test.want)
		}
	}
}

func TestGatesBeyondTheBudgetReopen(t *testing.T) {
	var got []string
	for _, verdict := range Decide(input(isOpen, siblings(3, closedAs(gatedpod.StatusUnreachable), silent))).Verdicts {
		got = append(got, string(verdict.To.Reason))
	}
	if want := "Ready StatusUnreachable StatusUnreachable Held"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAPodThatServedAndWouldBeClosedNowIsEvicted(t *testing.T) {
	due, most := closedAs(gatedpod.CanaryFailed), siblings(2, rightAnswer)
	var early given = func(_ *Input, r *Replica) { r.Gate.Since = ago(30 * time.Second) }
	var afterAnother given = func(in *Input, r *Replica) {
		other := r.Pod.DeepCopy()
		other.UID = "other"
		in.Services[0].NoteEviction(other, ago(time.Minute))
	}
	var replacement given = func(_ *Input, r *Replica) { r.Pod.CreationTimestamp.Time = ago(time.Second) }
	for sentence, test := range map[string]struct {
		in   Input
		want bool
	}{
		"a wrong answer where most pass":  {input(due, wrongAnswer, most), true},
		"the kubelet's word":              {input(blipped, noEndpoint, unready, sibling(noEndpoint)), true},
		"not early":                       {input(due, early, wrongAnswer, most), false},
		"not when all fail":               {input(due, wrongAnswer, siblings(2, wrongAnswer)), false},
		"not on an old pass":              {input(due, wrongAnswer, siblings(2, rightAnswer, triedAgo(9*time.Second))), false},
		"not when merely unreachable":     {input(closedAs(gatedpod.StatusUnreachable), silent, sibling()), false},
		"not when it never served":        {input(due, restarted, wrongAnswer, most), false},
		"not when overridden":             {input(due, wrongAnswer, most, override("closed")), false},
		"not when open":                   {input(isOpen, wrongAnswer, most), false},
		"not before the last is replaced": {input(due, wrongAnswer, most, afterAnother), false},
		"but afterwards":                  {input(due, wrongAnswer, most, afterAnother, sibling(rightAnswer, replacement)), true},
	} {
		test.in.Services[0].ReplaceAfter = new(30 * time.Second)
		if got := Decide(test.in).Verdicts[0].Evict; got != test.want {
			t.Errorf("%s: got %t", sentence, got)
		}
	}
}

func TestAFlappingPodWaitsEverLongerUntilItHasBeenSteady(t *testing.T) {
	var f flaps
	now := time.Unix(1e9, 0)
	var delays []string
	for _, openFor := range []time.Duration{3600, 5, 5, 5, 5, 5, 5, 60, 5} {
		f.openedAt, now = now, now.Add(openFor*time.Second)
		f.closed(now)
		delay := f.reopenAt(gatedpod.Config{}).Sub(now)
		delays, now = append(delays, delay.String()), now.Add(delay)
	}
	if got, want := strings.Join(delays, " "), "0s 0s 2s 6s 18s 30s 30s 0s 0s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPodWhosePassWasStoredHasServedThoughItFailedDuringTheWrite(t *testing.T) {
	for _, reason := range []gatedpod.Reason{gatedpod.OpenedAfterTimeout, gatedpod.OpenedAsLastResort} {
		in := input(gate(true, reason), unsynced, openAfter(time.Minute))
		Decide(in)
		isOpen(&in, in.Replicas[0])
		for range 2 {
			in.Replicas[0].Gate = Decide(in).Verdicts[0].To
			if got := in.Replicas[0].Gate; describe(got) != "False/InformersNotSynced" || !got.Covers.Equal(started) {
				t.Errorf("after %s: got %+v, want a closed gate that covers the containers", reason, got)
			}
		}
	}
}
