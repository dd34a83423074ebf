package answer

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/jsonpatch"
	"syncgate.dev/syncgate/internal/plaintext"
	"syncgate.dev/syncgate/pkg/webhookprobe"
)

const (
	maxQuotedBytes = 240
	// maxPatchedBytes is four times the largest canary. Of a larger object, only the verdict is kept.
	maxPatchedBytes = 256 << 10
)

// Reply is an answer, with what a canary may look for in it. It is not to be kept.
type Reply struct {
	Answer
	// Message is the whole text of a denial. It may hold any bytes.
	Message string
	// Patched is the object after a patch that changed it, as JSON. It is nil if the patch was too costly to read.
	Patched []byte
	// Removed names the fields of the object that the patch took away, as printable paths.
	Removed []string
}

// Error is a well-formed reply that is no answer. Its text is one printable line.
type Error struct {
	text string
	// mayBeOurs means that a healthy webhook may reply so to an object that no user would submit.
	mayBeOurs bool
}

func (e Error) Error() string { return e.text }

// MaybeOurFault reports whether a made-up object may have caused the failure of a call, or the Error.
func MaybeOurFault(err error) bool {
	found, _ := errors.AsType[Error](err)
	return found.mayBeOurs || errors.Is(err, webhookprobe.ErrPatchDoesNotApply)
}

// NotForUs returns the cause if a call failed since the server answers only the API server, and else nil.
func NotForUs(err error) error {
	for _, cause := range []error{webhookprobe.ErrClientCertificate, webhookprobe.ErrUnauthorized} {
		if errors.Is(err, cause) {
			return cause
		}
	}
	return nil
}

// Judge reads a response that webhookprobe has accepted for the object. It returns an answer or an Error.
// A denial with a code of 500 or more is an answer only if it holds the expected text.
func Judge(object []byte, response *admissionv1.AdmissionResponse, expected string) (Reply, error) {
	switch {
	case !response.Allowed:
		return judgeDenial(ptr.Deref(response.Result, metav1.Status{}), response.Warnings, expected)
	case len(response.Patch) > 0:
		return judgePatch(object, response.Patch, response.Warnings)
	default:
		return Reply{Answer: newAnswer(Allow, nil, response.Warnings)}, nil
	}
}

func judgeDenial(status metav1.Status, warnings []string, expected string) (Reply, error) {
	// The API server shows the reason where there is no message.
	text := cmp.Or(status.Message, string(status.Reason))
	// Nothing but this form marks a panic that controller-runtime has recovered.
	panicked := strings.HasPrefix(text, "panic: ") && strings.HasSuffix(text, " [recovered]")
	if status.Code >= http.StatusInternalServerError && (panicked || expected == "" || !Holds(text, expected)) {
		return Reply{}, Error{fmt.Sprintf("it reported an error with code %d: %q", status.Code, plaintext.Clean(withoutStamps(text), maxQuotedBytes)), !panicked}
	}
	return Reply{Answer: newAnswer(Deny, splitMessage(text), warnings), Message: text}, nil
}

func judgePatch(object, text []byte, warnings []string) (Reply, error) {
	patch, err := jsonpatch.Decode(text)
	var patched []byte
	if err == nil {
		patched, err = jsonpatch.Apply(patch, object)
	}
	if errors.Is(err, jsonpatch.ErrTooCostly) || len(patched) > maxPatchedBytes {
		return Reply{Answer: newAnswer(Patch, nil, warnings)}, nil
	}
	var before, after decoded
	if err == nil {
		before, after, err = decodeBoth(object, patched)
	}
	switch {
	case err != nil:
		return Reply{}, Error{text: "its patch leaves no valid object: " + plaintext.Clean(err.Error(), maxQuotedBytes)}
	case before.equals(after):
		return Reply{Answer: newAnswer(Allow, nil, warnings)}, nil
	default:
		return Reply{Answer: newAnswer(Patch, changes(before, after), warnings), Patched: after.encode(), Removed: removed(before, after)}, nil
	}
}

// JudgeConversion returns an Error unless the response has the objects in the version that was asked for.
func JudgeConversion(request apiextensionsv1.ConversionRequest, response *apiextensionsv1.ConversionResponse) error {
	if result := response.Result; result.Status != metav1.StatusSuccess {
		return Error{fmt.Sprintf("the conversion failed with %q", plaintext.Clean(withoutStamps(result.Message), maxQuotedBytes)), true}
	}
	if len(response.ConvertedObjects) != len(request.Objects) {
		return Error{text: fmt.Sprintf("it returned %d objects for %d", len(response.ConvertedObjects), len(request.Objects))}
	}
	for _, object := range response.ConvertedObjects {
		var got metav1.TypeMeta
		if json.Unmarshal(object.Raw, &got) != nil || got.APIVersion != request.DesiredAPIVersion {
			return Error{text: "it returned an object that is not of " + request.DesiredAPIVersion}
		}
	}
	return nil
}
