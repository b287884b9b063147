package engine

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

const (
	maxRefBytes = 255
	// maxKeyPartBytes keeps index keys within what a database can hold.
	maxKeyPartBytes = 1024
)

// Write is one HTTP write to deliver, or, if it has Parts, a group that is stored all or nothing.
type Write struct {
	// Ref is the caller's own name for the write. A group may have none.
	Ref string
	// Content is equal exactly when two submissions are the same write. Only its digest is stored.
	Content []byte
	record.Request
	Parts []Write
}

func checkRef(ref string) *outbox.Error {
	switch {
	case ref == "":
		return outbox.Invalid("ref", "is required: it is your own name for this write, such as sis:4711")
	case len(ref) > maxRefBytes:
		return outbox.Invalid("ref", fmt.Sprintf("is over %d bytes, counting any suffix that names a part", maxRefBytes))
	case !utf8.ValidString(ref) || strings.ContainsFunc(ref, unicode.IsControl):
		return outbox.Invalid("ref", "must be UTF-8 text with no control characters")
	}
	return nil
}

// checkNewRef refuses a ref that looks like another one, since each would name its own student.
// prefix is a stored ref from which this one may be derived; its spelling is not checked again.
func checkNewRef(ref, prefix string) error {
	text := strings.TrimPrefix(ref, prefix)
	refuse := func(r rune, cause string) error {
		return outbox.Invalid("ref", fmt.Sprintf("has %U, %s, so it looks like another ref; remove or normalize it", r, cause)).WithRef(ref)
	}
	for i, r := range text {
		switch {
		case r == ' ' && (i == 0 || i == len(text)-1):
			return refuse(r, "a leading or trailing space")
		case r < utf8.RuneSelf:
		case unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			return refuse(r, "an invisible character")
		}
	}
	if norm.NFC.IsNormalString(text) {
		return nil
	}
	runes, normalized := []rune(text), []rune(norm.NFC.String(text))
	i := 0
	for i < len(runes)-1 && i < len(normalized) && runes[i] == normalized[i] {
		i++
	}
	if i+1 < len(runes) && unicode.IsMark(runes[i+1]) && !unicode.IsMark(runes[i]) {
		i++ // name the combining mark, and not its base
	}
	return refuse(runes[i], "which is not in Unicode form NFC")
}

func describeOversize(size int, p *Profile) string {
	return fmt.Sprintf("is %d bytes, and the %s profile protects at most %d", size, p.Name, p.MaxBodyBytes)
}

// validatedWrite is a write with its digest and idempotency key, which are computed before the
// commit so that other callers do not wait for them.
type validatedWrite struct {
	*Write
	digest, idempotencyKey, traceLink string
	parts                             []*validatedWrite
}

func validateWrite(env *environment, w *Write, traceLink string) (*validatedWrite, error) {
	if w.Ref != "" || w.Parts == nil {
		if err := checkRef(w.Ref); err != nil {
			return nil, err
		}
	}
	v, key := &validatedWrite{Write: w, traceLink: traceLink}, w.OrderingKey
	switch {
	case w.Parts != nil:
		return v, v.validateParts(env)
	case len(w.Body) > env.profile.MaxBodyBytes:
		return nil, outbox.Invalid("body", describeOversize(len(w.Body), &env.profile)).WithRef(w.Ref)
	case !w.HasValidPlaceholders() || strings.Contains(key.ID, "\x00") || strings.Contains(w.Scope, "\x00"):
		return nil, outbox.Invalid("request", "has placeholders out of order, or a NUL in its ordering key or scope").WithRef(w.Ref)
	case len(key.ID) > maxKeyPartBytes || len(w.Scope) > maxKeyPartBytes:
		return nil, outbox.Invalid("request", fmt.Sprintf("has an id or a scope of over %d bytes", maxKeyPartBytes)).WithRef(w.Ref)
	}
	v.digest, v.idempotencyKey = env.digester.Sum(w.Content, w.Operation), newIdempotencyKey()
	return v, nil
}

func (v *validatedWrite) validateParts(env *environment) error {
	if len(v.Parts) == 0 {
		return outbox.Invalid("batch", "has no writes").WithRef(v.Ref)
	}
	var content []byte
	for i := range v.Parts {
		part, err := validateWrite(env, &v.Parts[i], v.traceLink)
		if err != nil {
			return err
		}
		v.parts = append(v.parts, part)
		if v.Ref != "" {
			content = append(append(append(content, part.Ref...), 0), part.digest...)
		}
	}
	v.digest = env.digester.Sum(content, "", "group")
	return nil
}

// newRecord returns a new record each time, since a transaction that has changed one may run again.
func (v *validatedWrite) newRecord() *record.Record {
	r := &record.Record{Ref: v.Ref, Digest: v.digest, IdempotencyKey: v.idempotencyKey}
	if v.parts == nil {
		r.State, r.Request, r.TraceLink = outbox.Queued, v.Request, v.traceLink
		return r
	}
	r.Operation, r.Parts = v.Operation, make([]string, len(v.parts))
	for i, part := range v.parts {
		r.Parts[i] = part.Ref
	}
	return r
}

// appendRefs appends every ref that inserting the write will read.
func (v *validatedWrite) appendRefs(refs []string) []string {
	refs = v.AppendDependencies(append(refs, v.Ref))
	for _, part := range v.parts {
		refs = part.appendRefs(refs)
	}
	return refs
}
