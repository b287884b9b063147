package domain

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/internal/openapi"
)

// The operationIds of the built-in document.
const (
	createStudent    = "createStudent"
	updateStudent    = "updateStudent"
	createSession    = "createSession"
	updateSession    = "updateSession"
	finalizeSession  = "finalizeSession"
	putAttendance    = "putAttendance"
	createRecitation = "createRecitation"

	getStudent        = "getStudent"
	listStudents      = "listStudents"
	getSession        = "getSession"
	listSessions      = "listSessions"
	listAttendance    = "listAttendance"
	listRecitations   = "listRecitations"
	getLearningPlan   = "getLearningPlan"
	listLearningPlans = "listLearningPlans"
)

// Resource kinds. They are stored in records and ordering keys.
const (
	kindStudent    = "student"
	kindSession    = "session"
	kindRecitation = "recitation"
)

// JSON member names.
const (
	idMember         = "id"
	studentIDMember  = "student_id"
	sessionIDMember  = "session_id"
	externalIDMember = "external_id"
	recordsMember    = "records"
	rangeMember      = "range"
)

// writeRule is what the SDK knows about one of Waqar's writes and a document cannot express.
type writeRule struct {
	// subjectKind is the kind of the resource in the path, whose id is the write's ordering key.
	subjectKind string
	// subjectMember is the response member that holds that id.
	subjectMember string
	// createdKind is the kind of resource that the write creates.
	createdKind string
	// readOperation reads what the write set.
	readOperation string
}

var writeRules = map[string]writeRule{
	createStudent:    {createdKind: kindStudent, readOperation: getStudent},
	updateStudent:    {subjectKind: kindStudent, subjectMember: idMember, readOperation: getStudent},
	createSession:    {createdKind: kindSession, readOperation: getSession},
	updateSession:    {subjectKind: kindSession, subjectMember: idMember, readOperation: getSession},
	finalizeSession:  {subjectKind: kindSession, subjectMember: idMember, readOperation: getSession},
	putAttendance:    {subjectKind: kindSession, subjectMember: sessionIDMember, readOperation: listAttendance},
	createRecitation: {subjectKind: kindSession, subjectMember: sessionIDMember, createdKind: kindRecitation, readOperation: listRecitations},
}

// operation is an operation of the document in use, with its rule.
type operation struct {
	*openapi.Operation
	writeRule
	// isWaqar is true if the operation has a counterpart in the built-in document.
	isWaqar bool
	// name is the counterpart's operationId if isWaqar, so that stored refs survive a change of document.
	name  string
	scope string
	// subjectParam is the path parameter that holds the resource's id. It is set only if isWaqar.
	subjectParam string
}

func (op *operation) isCreate() bool { return op.Creates || op.createdKind != "" }

// responsePath returns the gjson path of a member of the response's resource.
func (op *operation) responsePath(member string) string {
	if op.Resource == "" || op.Resource == "@this" {
		return member
	}
	return op.Resource + "." + member
}

// Catalog indexes operations by the document's operationId and by the built-in one. It is immutable.
type Catalog struct {
	operations map[string]*operation
	isBuiltin  bool
	// document is nil if isBuiltin.
	document *openapi.Document
}

// NewCatalog indexes document, or the built-in document if it is nil.
func NewCatalog(document *openapi.Document) *Catalog {
	c := &Catalog{operations: map[string]*operation{}, isBuiltin: document == nil, document: document}
	document = cmp.Or(document, openapi.Builtin())
	for _, op := range document.Operations() {
		c.operations[op.ID] = &operation{Operation: op, name: op.ID, scope: op.Scope}
	}
	for _, builtin := range openapi.Builtin().Operations() {
		op, found := document.Counterpart(builtin)
		// An operation that only shares a name with a built-in one gets no rule.
		if !found || len(op.PathParams) < len(builtin.PathParams) || (op.Method == http.MethodGet) != (builtin.Method == http.MethodGet) {
			continue
		}
		matched := &operation{Operation: op, writeRule: writeRules[builtin.ID], isWaqar: true, name: builtin.ID, scope: cmp.Or(op.Scope, builtin.Scope)}
		switch {
		case len(builtin.PathParams) > 0 && slices.Contains(op.PathParams, builtin.PathParams[0]):
			matched.subjectParam = builtin.PathParams[0]
		case len(op.PathParams) > 0:
			matched.subjectParam = op.PathParams[len(op.PathParams)-1]
		}
		c.operations[op.ID], c.operations[builtin.ID] = matched, matched
	}
	return c
}

func (c *Catalog) findOperation(name string) (*operation, error) {
	if op := c.operations[name]; op != nil {
		return op, nil
	}
	if c.isBuiltin {
		return nil, newFieldError("op", "must be one of "+strings.Join([]string{
			createStudent, updateStudent, createSession, updateSession, finalizeSession, putAttendance, createRecitation}, ", "))
	}
	return nil, newFieldError("op", "is not an operation of the loaded document")
}

// findWaqarOperation returns the document's counterpart of the built-in operation name.
func (c *Catalog) findWaqarOperation(name string) (*operation, error) {
	op := c.operations[name]
	if op == nil || !op.isWaqar {
		return nil, newFieldError("op", "the loaded document has no "+name)
	}
	return op, nil
}

// createOperations maps a resource kind to the operation that creates it.
var createOperations = map[string]string{kindStudent: createStudent, kindSession: createSession, kindRecitation: createRecitation}
