package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxDocumentBytes is the size of the largest document that is loaded.
const MaxDocumentBytes = 16 << 20

var errTooLarge = fmt.Errorf("the OpenAPI document is larger than %d MiB", MaxDocumentBytes>>20)

// LoadFile is [Load] for a file.
func LoadFile(path string) (*Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > MaxDocumentBytes {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	// A pipe has no size to ask for.
	data, err := io.ReadAll(io.LimitReader(file, MaxDocumentBytes+1))
	if err != nil {
		return nil, err
	}
	doc, err := Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

// Load reads an OpenAPI 3.0 or 3.1 document in YAML or JSON. It never follows a $ref out of it.
func Load(data []byte) (doc *Document, err error) {
	if len(data) > MaxDocumentBytes {
		return nil, errTooLarge
	}
	// The library's loader assumes a well-formed document in places.
	defer func() {
		if cause := recover(); cause != nil {
			doc, err = nil, fmt.Errorf("the OpenAPI document is malformed: %v", cause)
		}
	}()
	doc, err = decodeDocument(data)
	if err != nil {
		return nil, err
	}
	doc.refuseUnknownMembers()
	return doc, nil
}

func decodeDocument(data []byte) (*Document, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	root, err := parseTree(text)
	if err != nil {
		return nil, fmt.Errorf("cannot read the OpenAPI document: %w", err)
	}
	if err := checkVersion(root); err != nil {
		return nil, err
	}
	dropProse(root, false)
	wrapRefsWithDefs(root)
	if err := checkLoadCost(root); err != nil {
		return nil, err
	}

	var source any
	model := new(openapi3.T)
	err = cmp.Or(root.Load(&source, yaml.WithV3Defaults(), yaml.WithUniqueKeys(false)), root.Decode(model))
	if err != nil {
		// The decoder lists every error, and a large document can have thousands.
		return nil, fmt.Errorf("the OpenAPI document is malformed: %.500s", err.Error())
	}
	err = openapi3.NewLoader().ResolveRefsIn(model, nil)
	if external, ok := errors.AsType[*openapi3.DisallowedExternalRefError](err); ok {
		return nil, fmt.Errorf("the OpenAPI document has the external $ref %q, which is never fetched; bundle it into one file", external.Ref)
	}
	if err != nil {
		return nil, fmt.Errorf("the OpenAPI document has a part that cannot be resolved: %w", err)
	}
	return newDocument(model, source), nil
}

func checkVersion(root *yaml.Node) error {
	for key, value := range entries(root) {
		switch key.Value {
		case "swagger":
			return errors.New("the document is Swagger 2; convert it to OpenAPI 3.0 or 3.1")
		case "openapi":
			if version := value.Value + "."; !strings.HasPrefix(version, "3.0.") && !strings.HasPrefix(version, "3.1.") {
				return fmt.Errorf("the document is OpenAPI %.20q; only 3.0 and 3.1 are read", value.Value)
			}
			value.Tag = stringTag // an unquoted 3.1 is a number to YAML
			return nil
		}
	}
	return errors.New(`not an OpenAPI document: it has no "openapi" version`)
}

func toUTF8(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("cannot decode the OpenAPI document: %w", err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the OpenAPI document has NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8")
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the OpenAPI document is not valid UTF-8")
	}
	return data, nil
}
