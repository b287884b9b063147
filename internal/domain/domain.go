// Package domain implements Waqar's operations on top of the delivery engine, which knows nothing
// about students or sessions. It validates calls and builds writes from them, reads and paginates,
// compares sent fields with the server's, and plans roster syncs.
//
// To add an operation, follow "Extending" in CONTRIBUTING.md.
package domain

import (
	"errors"
	"time"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

// Config configures a [Domain].
type Config struct {
	// Document replaces the built-in OpenAPI document if it is not nil.
	Document *openapi.Document
	// Catalog is used if it indexes Document, so that many domains can share one. It may be nil.
	Catalog    *Catalog
	AyahCounts [114]int
	// Verify reads a write's ids before its first send. Confirm reads a write back after delivery.
	Verify, Confirm bool
	// ServerErrorsAreSafe declares that a create may be replayed after a 500 without a lookup.
	ServerErrorsAreSafe bool
	// Reconciler may be nil.
	Reconciler Reconciler
	// Header has the headers that the client adds to every request.
	Header map[string]string
	// Now is the wall clock.
	Now func() time.Time
}

// Domain holds the operations of one client. It is safe for concurrent use.
type Domain struct {
	config      Config
	catalog     *Catalog
	verifiedIDs idCache

	engine      *engine.Engine
	lookup      *lookup
	school      schoolCheck
	externalIDs reservations
}

// New returns a Domain that stores and reads through e. Pass it to e.Start.
func New(config Config, e *engine.Engine) *Domain {
	if config.Catalog == nil || config.Catalog.document != config.Document {
		config.Catalog = NewCatalog(config.Document)
	}
	d := &Domain{config: config, catalog: config.Catalog, engine: e, school: schoolCheck{lock: newContextLock()}}
	d.lookup = newLookup(e)
	return d
}

// ProbeTarget returns a cheap GET target whose response has no children's data.
func (c *Config) ProbeTarget() string {
	if c.Document != nil {
		return "/"
	}
	op, _ := openapi.Builtin().Operation(listLearningPlans)
	return op.Path + "?limit=1"
}

// Validate checks the headers, which a stored write would otherwise be sent with unchecked.
func (c *Config) Validate() error {
	op, _ := openapi.Builtin().Operation(listLearningPlans)
	_, err := op.Build(openapi.Input{Header: c.Header})
	return toInputError("", err)
}

func newFieldError(field, message string) error {
	return openapi.Problems{{Field: field, Message: message}}
}

// toInputError converts [openapi.Problems] to an [*outbox.Error] about ref. It returns any other
// error unchanged.
func toInputError(ref string, err error) error {
	problems, ok := errors.AsType[openapi.Problems](err)
	if !ok {
		return err
	}
	fields := make([]outbox.FieldError, len(problems))
	for i, problem := range problems {
		fields[i] = outbox.FieldError(problem)
	}
	inputErr := outbox.InvalidFields(fields)
	inputErr.Ref = ref
	return inputErr
}

// ID is a server id or a ref.
type ID = waqar.ID
