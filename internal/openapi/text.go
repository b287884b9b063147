package openapi

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	waqar "github.com/waqargo/waqar-go"
)

// CheckText names each string in a typed value that is not valid UTF-8. Call it before encoding,
// because encoding/json turns such text into U+FFFD silently.
func CheckText(value any) Problems {
	var problems Problems
	for _, path := range findInvalidText(reflect.ValueOf(value), 0) {
		problems.add(fieldName("body", path), notUTF8)
	}
	return problems
}

var idType = reflect.TypeFor[waqar.ID]()

// findInvalidText returns the path from v to each invalid string.
func findInvalidText(v reflect.Value, depth int) (found []string) {
	if depth > 4*maxInputDepth { // a cycle, which the encoder will refuse
		return nil
	}
	visit := func(child reflect.Value, segment func() string) {
		if len(found) < maxProblems {
			for _, path := range findInvalidText(child, depth+1) {
				found = append(found, segment()+path)
			}
		}
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return []string{""}
		}
	case reflect.Pointer, reflect.Interface:
		return findInvalidText(v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			visit(v.Index(i), func() string { return indexPath(i) })
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); { // Seq2 would put every call's variables on the heap
			key := entries.Key()
			segment := func() string { return keyPath(key) }
			visit(key, segment)
			visit(entries.Value(), segment)
		}
		slices.Sort(found)
	case reflect.Struct:
		for i := range v.NumField() {
			// An ID encodes its private text; other private fields are never sent.
			if field := v.Field(i); field.CanInterface() || v.Type() == idType {
				visit(field, func() string { return fieldPath(v.Type().Field(i)) })
			}
		}
	}
	return found
}

// keyPath is empty for a nullable.Nullable, which is a map keyed by a bool.
func keyPath(key reflect.Value) string {
	if key.Kind() != reflect.String {
		return ""
	}
	return memberPath(key.String())
}

func fieldPath(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if !field.IsExported() || field.Anonymous && name == "" {
		return ""
	}
	return memberPath(cmp.Or(name, field.Name))
}
