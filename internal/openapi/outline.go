package openapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// Outline folds the top level of a schema into one plain schema, to describe it and not to
// validate with. Parts of an allOf are merged, a choice gives all that any alternative allows,
// and both 3.0's and 3.1's ways to allow null become Nullable.
func Outline(ref *openapi3.SchemaRef) *openapi3.Schema { return outliner{}.outline(ref) }

// RequiredInRequest returns the members of an outline that a caller must send.
func RequiredInRequest(outline *openapi3.Schema) []string {
	return slices.DeleteFunc(slices.Clone(outline.Required), func(name string) bool {
		return Outline(outline.Properties[name]).ReadOnly
	})
}

// outliner remembers each schema's outline, which also ends cycles.
type outliner map[*openapi3.Schema]*openapi3.Schema

func (seen outliner) outline(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil || ref.Value == nil {
		return &openapi3.Schema{Nullable: true}
	}
	schema := ref.Value
	if known, ok := seen[schema]; ok {
		return known
	}
	seen[schema] = seen.outline(nil)

	out := ownOutline(schema)
	for _, part := range schema.AllOf {
		intersectOutline(out, seen.outline(part))
	}
	for _, choice := range []openapi3.SchemaRefs{schema.OneOf, schema.AnyOf} {
		if len(choice) > 0 {
			intersectOutline(out, seen.outlineChoice(choice))
		}
	}
	out.Nullable = out.Nullable || schema.Nullable
	seen[schema] = out
	return out
}

func ownOutline(schema *openapi3.Schema) *openapi3.Schema {
	out := *schema
	out.AllOf, out.OneOf, out.AnyOf = nil, nil, nil
	out.Properties = openapi3.Schemas{}
	maps.Copy(out.Properties, schema.Properties)
	out.Nullable = schema.Nullable || schema.Type.IsEmpty() || schema.Type.IncludesNull()

	types := slices.DeleteFunc(schema.Type.Clone(), func(t string) bool { return t == openapi3.TypeNull })
	switch {
	case len(types) > 0:
		out.Type = &types
	case schema.Type.IsEmpty() && len(schema.Properties) > 0:
		out.Type = &openapi3.Types{openapi3.TypeObject}
	}
	if schema.Const != nil {
		out.Enum = []any{schema.Const}
	}
	return &out
}

func intersectOutline(out, part *openapi3.Schema) {
	out.Type = cmp.Or(out.Type, part.Type)
	out.Format = cmp.Or(out.Format, part.Format)
	out.Pattern = cmp.Or(out.Pattern, part.Pattern)
	out.Nullable = out.Nullable && part.Nullable
	out.ReadOnly = out.ReadOnly || part.ReadOnly
	out.WriteOnly = out.WriteOnly || part.WriteOnly
	out.UniqueItems = out.UniqueItems || part.UniqueItems
	if out.Enum == nil {
		out.Enum = part.Enum
	}
	if !out.ExclusiveMin.IsSet() {
		out.ExclusiveMin = part.ExclusiveMin
	}
	if !out.ExclusiveMax.IsSet() {
		out.ExclusiveMax = part.ExclusiveMax
	}
	out.Min, out.Max = selectLimit(out.Min, part.Min, +1), selectLimit(out.Max, part.Max, -1)
	out.MinLength, out.MaxLength = max(out.MinLength, part.MinLength), selectLimit(out.MaxLength, part.MaxLength, -1)
	out.MinItems, out.MaxItems = max(out.MinItems, part.MinItems), selectLimit(out.MaxItems, part.MaxItems, -1)
	out.MinProps = max(out.MinProps, part.MinProps)
	out.Required = slices.Compact(slices.Sorted(slices.Values(slices.Concat(out.Required, part.Required))))
	out.Items = combineSchemas(out.Items, part.Items, false)
	for name, property := range part.Properties {
		out.Properties[name] = combineSchemas(out.Properties[name], property, false)
	}
}

func (seen outliner) outlineChoice(choice openapi3.SchemaRefs) *openapi3.Schema {
	var out *openapi3.Schema
	nullable := false
	for _, ref := range choice {
		alternative := seen.outline(ref)
		nullable = nullable || alternative.Nullable
		switch {
		case alternative.Type.Is(openapi3.TypeNull):
		case out == nil:
			out = ownOutline(alternative)
		default:
			out = uniteOutlines(out, alternative)
		}
	}
	out = cmp.Or(out, &openapi3.Schema{})
	out.Nullable = nullable
	return out
}

func uniteOutlines(a, b *openapi3.Schema) *openapi3.Schema {
	out := &openapi3.Schema{Properties: a.Properties, Items: combineSchemas(a.Items, b.Items, true)}
	if !a.Type.IsEmpty() && !b.Type.IsEmpty() {
		types := openapi3.Types(slices.Compact(slices.Sorted(slices.Values(slices.Concat(*a.Type, *b.Type)))))
		out.Type = &types
	}
	if a.Format == b.Format {
		out.Format = a.Format
	}
	if a.Enum != nil && b.Enum != nil && len(a.Enum)+len(b.Enum) <= maxOutlinedEnum {
		out.Enum = slices.Concat(a.Enum, b.Enum)
	}
	out.Required = slices.DeleteFunc(slices.Clone(a.Required), func(name string) bool { return !slices.Contains(b.Required, name) })
	for name, property := range b.Properties {
		out.Properties[name] = combineSchemas(out.Properties[name], property, true)
	}
	return out
}

// maxOutlinedEnum keeps nested choices from doubling a list at every level.
const maxOutlinedEnum = 1000

func combineSchemas(a, b *openapi3.SchemaRef, isUnion bool) *openapi3.SchemaRef {
	switch {
	case a == nil || b == nil || a == b:
		return cmp.Or(a, b)
	case isUnion:
		return (&openapi3.Schema{AnyOf: openapi3.SchemaRefs{a, b}}).NewRef()
	}
	return (&openapi3.Schema{AllOf: openapi3.SchemaRefs{a, b}}).NewRef()
}

// selectLimit returns the greater limit if direction is +1, and the lesser if it is -1.
func selectLimit[T cmp.Ordered](a, b *T, direction int) *T {
	if a == nil || b != nil && cmp.Compare(*b, *a) == direction {
		return b
	}
	return a
}
