package domain

import (
	"context"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/uuid"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/outbox"
)

// GetStudent returns a student as JSON.
func (d *Domain) GetStudent(ctx context.Context, id ID) (string, error) {
	return reader{Domain: d}.getResource(ctx, getStudent, id)
}

// GetSession returns a session as JSON.
func (d *Domain) GetSession(ctx context.Context, id ID) (string, error) {
	return reader{Domain: d}.getResource(ctx, getSession, id)
}

// GetLearningPlan returns a learning plan as JSON.
func (d *Domain) GetLearningPlan(ctx context.Context, id ID) (string, error) {
	return reader{Domain: d}.getResource(ctx, getLearningPlan, id)
}

// ListStudents yields the students with externalID, or all if it is empty, as JSON.
func (d *Domain) ListStudents(ctx context.Context, externalID string) iter.Seq2[string, error] {
	return reader{Domain: d}.listItems(ctx, listQuery{operation: listStudents, externalID: externalID})
}

// ListSessions yields every session as JSON.
func (d *Domain) ListSessions(ctx context.Context) iter.Seq2[string, error] {
	return reader{Domain: d}.listItems(ctx, listQuery{operation: listSessions})
}

// ListAttendance yields the attendance records of session as JSON.
func (d *Domain) ListAttendance(ctx context.Context, session ID) iter.Seq2[string, error] {
	return reader{Domain: d}.listItems(ctx, listQuery{operation: listAttendance, session: session})
}

// ListRecitations yields the recitations of session as JSON.
func (d *Domain) ListRecitations(ctx context.Context, session ID) iter.Seq2[string, error] {
	return reader{Domain: d}.listItems(ctx, listQuery{operation: listRecitations, session: session})
}

// ListLearningPlans yields every learning plan as JSON.
func (d *Domain) ListLearningPlans(ctx context.Context) iter.Seq2[string, error] {
	return reader{Domain: d}.listItems(ctx, listQuery{operation: listLearningPlans})
}

// resolveID replaces a ref with the server's id. It fails if the ref's write is not delivered.
func (d *Domain) resolveID(ctx context.Context, id ID) (ID, error) {
	if !id.IsRef() {
		return id, nil
	}
	receipt, err := d.engine.Receipt(ctx, id.String())
	if err != nil {
		return ID{}, err
	}
	return waqar.IDOf(receipt.ID), receipt.Err()
}

// decodeOptions accept what [json.Unmarshal] accepts, and also locate a malformed date or id.
var decodeOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))

// Decode decodes the result of a read. It returns readErr if that is not nil.
func Decode[T any](resource string, readErr error) (T, error) {
	var value, zero T
	if readErr != nil {
		return zero, readErr
	}
	err := jsonv2.Unmarshal([]byte(resource), &value, decodeOptions)
	if err == nil {
		return value, nil
	}
	// The decoder's message can quote a value, so only its location is used.
	field := "it"
	if mismatch, ok := errors.AsType[*jsonv2.SemanticError](err); ok && mismatch.JSONPointer != "" {
		field = strings.Join(slices.Collect(mismatch.JSONPointer.Tokens()), ".")
	}
	return zero, fmt.Errorf("the server's response does not fit %T: %s has another form", value, field)
}

// DecodeAll decodes each item of a listing. An error ends the sequence.
func DecodeAll[T any](items iter.Seq2[string, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, readErr := range items {
			value, err := Decode[T](item, readErr)
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// CheckAccess sends one read in each scope, and yields the scope with the read's error. It stops
// after a read that gets no response.
func (d *Domain) CheckAccess(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, name := range []string{listStudents, listSessions, listAttendance, listRecitations, listLearningPlans} {
			op, err := d.catalog.findWaqarOperation(name)
			if err != nil {
				continue
			}
			_, err = reader{Domain: d}.sendRead(ctx, name, waqar.IDOf(uuid.NewString()), nil)
			if op.subjectParam != "" && errors.Is(err, outbox.ErrNotFound) {
				err = nil // a 404 for the random session id shows that the key is authorized
			}
			if !yield(op.scope, err) || (err != nil && getHTTPStatus(err) == 0) {
				return
			}
		}
	}
}

// getHTTPStatus returns the status of the response that caused err, or 0 if there was none.
func getHTTPStatus(err error) int {
	if sdkErr, ok := errors.AsType[*outbox.Error](err); ok {
		return sdkErr.Status
	}
	return 0
}
