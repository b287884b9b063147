package openapi

import (
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindNumber
	kindString
	kindArray
	kindObject
	kindRef
)

// value is parsed JSON. One parse serves validation, the compact copy and the canonical form.
type value struct {
	kind     kind
	flags    flags
	offset   int32   // where it starts in the compact copy
	name     string  // as a member of an object
	text     string  // a string's content, a ref's name, or a literal as written
	children []value // an array's items, or an object's members sorted by name

	schemas []*jsonschema.Schema // the schemas that list an object's properties
}

func (v *value) member(name string) *value {
	if v.kind != kindObject {
		return nil
	}
	i, found := slices.BinarySearchFunc(v.children, name, func(m value, name string) int { return strings.Compare(m.name, name) })
	if !found {
		return nil
	}
	return &v.children[i]
}

func (v *value) isEmptyObject() bool { return v.kind == kindObject && len(v.children) == 0 }

func (v *value) containsRef() bool {
	for i := range v.children {
		if v.children[i].containsRef() {
			return true
		}
	}
	return v.kind == kindRef
}

// findDescendant follows JSON Pointer tokens from v. It returns nil if there is no such value.
func (v *value) findDescendant(tokens []string) *value {
	for _, token := range tokens {
		index, err := strconv.Atoi(token)
		if v.kind == kindArray && err == nil && index >= 0 && index < len(v.children) {
			v = &v.children[index]
		} else {
			v = v.member(token)
		}
		if v == nil {
			return nil
		}
	}
	return v
}

// findPath returns the path from v to target. Searching afterwards keeps valid input cheap.
func (v *value) findPath(target *value) (string, bool) {
	if v == target {
		return "", true
	}
	for i := range v.children {
		child := &v.children[i]
		if rest, ok := child.findPath(target); ok {
			if v.kind == kindArray {
				return indexPath(i) + rest, true
			}
			return memberPath(child.name) + rest, true
		}
	}
	return "", false
}
