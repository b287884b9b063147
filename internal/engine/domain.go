package engine

import (
	"context"
	"errors"
	"time"

	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Domain supplies the knowledge that is particular to the API. Its arguments are read-only. The
// methods that take a context may read from the server, and are never called inside a transaction.
type Domain interface {
	ItemDomain
	// Overwrites reports whether sending earlier now would undo part of later. The body of later is
	// empty if it has been erased.
	Overwrites(earlier, later *record.Request) bool
	// Differences names the fields of resource whose values are not those sent.
	Differences(sent *record.Request, resource string) []string
	// Preflight runs before every attempt. After an error nothing is sent, and it runs again later.
	Preflight(ctx context.Context, attempt Attempt) (PreflightResult, error)
	// Confirm reads a delivered write back, and names the fields whose values are not those sent.
	Confirm(ctx context.Context, write *record.Record) ([]string, error)
	// Reconcile looks for proof of an unknown write's outcome. After a transient error it runs again.
	Reconcile(ctx context.Context, write *record.Record) (Reconciliation, error)
}

// ItemDomain is the part of a domain that divides writes into items, such as fields or rows.
type ItemDomain interface {
	// DigestItems returns a keyed digest of each item that request sets, by a name that holds no data.
	DigestItems(request *record.Request) map[string]string
	// ListMentions returns the [Digester.Resource] of each resource that the items of a write refer to.
	ListMentions(operation string, items map[string]string) []string
	// NaturalKeyItem names the item, if any, by which the caller identifies the resource that request sets.
	NaturalKeyItem(request *record.Request) string
	// RemoveFromBaseline returns a baseline without the resources that have these ids.
	RemoveFromBaseline(baseline string, ids []string) (string, error)
}

// ErrWrongSchool is returned by [Domain.Preflight] if the API key belongs to another school.
var ErrWrongSchool = errors.New("the API key belongs to another school")

// History events that the domain reads or writes. They are stored.
const (
	EventForced          = "forced"
	EventLookupFailed    = "lookup_failed"
	EventReconcileFailed = "reconcile_failed"
)

// Attempt describes an attempt that is about to be sent.
type Attempt struct {
	Write  *record.Record
	APIKey string
	// IsSchoolKey means that APIKey is known to belong to this outbox's school.
	IsSchoolKey bool
	// AcceptedAt and LastAttemptAt are on this process's monotonic clock.
	AcceptedAt, LastAttemptAt time.Time
	// PendingCount is the number of pending writes in the outbox.
	PendingCount int
}

// PreflightResult decides whether an attempt is sent. The zero value sends it.
type PreflightResult struct {
	// State settles the write instead: as delivered with ID and Resource, or as rejected or unknown
	// with Problem. A write in doubt cannot be rejected, and becomes unknown.
	State        outbox.State
	ID, Resource string
	Problem      outbox.Problem
	// Replacement is sent in place of the request. It must be safe even if the request was applied.
	Replacement *record.Request
	// Note is added to the history once, if its What is set.
	Note record.Event
	// Duration is how long the checks took, and so how long after its claim the attempt was sent.
	Duration time.Duration
}

// Reconciliation is what reads and the user's reconciler found out about an unknown write.
type Reconciliation struct {
	outbox.Finding
	// SuggestedID names a resource that matches the write, but is not proof.
	SuggestedID string
	// Note is added to the history once, if its What is set.
	Note record.Event
}
