package domain

import (
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// RebuildCall returns a call that submits write again. Ids that are known by now replace their refs.
func (d *Domain) RebuildCall(write *record.Record) (Call, error) {
	refuse := func(cause string) (Call, error) {
		return Call{}, outbox.NewError("cannot be exported: "+cause, outbox.ErrWrongState).WithRef(write.Ref)
	}
	op := d.catalog.operations[write.Operation]
	switch {
	case write.IsGroup():
		return refuse("it is a group, whose parts are exported singly")
	case write.Erased:
		return refuse("its body has been erased")
	case op == nil:
		return refuse("the OpenAPI document in use has no operation " + write.Operation)
	}
	var holes []openapi.Hole
	for _, p := range write.Placeholders {
		if !p.InBody {
			holes = append(holes, openapi.Hole{Ref: p.Ref, Start: p.Start, End: p.End})
		}
	}
	input, ok := op.ParseTarget(write.Target, holes)
	if !ok {
		return refuse("its URL does not match the OpenAPI document in use")
	}
	call := Call{Op: write.Operation, Ref: write.Ref, Path: input.Path, Query: input.Query, Header: map[string]string{}}
	if write.Body != "" {
		call.Body = []byte(write.Body)
	}
	for _, header := range write.Headers {
		call.Header[header.Name] = header.Value
	}
	if !op.isWaqar {
		call.OrderingKey = write.OrderingKey.ID
	}
	if write.Success.NeedsID && (write.Success.IDPath != op.IDPath || !write.Creates) && !op.isWaqar {
		call.IDPath = write.Success.IDPath
	}
	return call, nil
}
