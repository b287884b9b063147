package waqar

import (
	"database/sql/driver"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"unicode/utf8"
)

// ID identifies a resource, by its server id or by the ref of the write that creates it.
// IDs are comparable. ID is a struct so that decoded input can never become a ref: only [Ref]
// makes one.
//
// A server id can be stored with database/sql and encoded as text. Both return an error for a ref,
// which would be read back as a server id. The zero ID is SQL NULL.
type ID struct {
	text  string
	isRef bool
}

// IDOf wraps an id that the server assigned. Its format is validated when it is used.
func IDOf(id string) ID { return ID{text: id} }

// Ref returns a placeholder for the id of the resource that the write with this ref creates,
// whether or not that write has been delivered.
func Ref(ref string) ID { return ID{text: ref, isRef: true} }

// IsRef reports whether the ID was made by [Ref].
func (id ID) IsRef() bool { return id.isRef }

// IsZero reports whether id is the zero ID.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the server's id, or the ref.
func (id ID) String() string { return id.text }

type refObject struct {
	Ref string `json:"@ref"`
}

// MarshalJSON writes a server id as a string, and a ref as {"@ref": ...}.
func (id ID) MarshalJSON() ([]byte, error) {
	switch {
	case !utf8.ValidString(id.text):
		return nil, errors.New("an id or ref is not valid UTF-8")
	case id.isRef:
		return json.Marshal(refObject{id.text})
	}
	return jsontext.AppendQuote(make([]byte, 0, len(id.text)+len(`""`)), id.text)
}

// UnmarshalJSON reads a server id. It rejects {"@ref": ...}.
func (id *ID) UnmarshalJSON(data []byte) error {
	*id = ID{}
	return json.Unmarshal(data, &id.text)
}

var errRefNotStorable = errors.New("waqar: the ID is a ref, not a server id: store the server id after delivery, or store ID.String() as a ref")

// MarshalText returns the server id. It returns an error for a ref.
func (id ID) MarshalText() ([]byte, error) {
	if id.isRef {
		return nil, errRefNotStorable
	}
	return []byte(id.text), nil
}

// UnmarshalText reads a server id. The result is never a ref.
func (id *ID) UnmarshalText(text []byte) error {
	*id = IDOf(string(text))
	return nil
}

// LogValue implements [slog.LogValuer] with [ID.String], so that a ref can be logged.
func (id ID) LogValue() slog.Value { return slog.StringValue(id.text) }

// Value implements [driver.Valuer]. It returns the server id as a string, nil for the zero ID, and
// an error for a ref.
func (id ID) Value() (driver.Value, error) {
	switch {
	case id.isRef:
		return nil, errRefNotStorable
	case id.IsZero():
		return nil, nil
	}
	return id.text, nil
}

// Scan implements [database/sql.Scanner] for text, UUID and integer columns. NULL gives the zero ID.
// The result is never a ref.
func (id *ID) Scan(source any) error {
	switch source := source.(type) {
	case nil:
		*id = ID{}
	case string:
		*id = IDOf(source)
	case []byte:
		*id = IDOf(string(source))
	case int64:
		*id = IDOf(strconv.FormatInt(source, 10))
	default:
		return fmt.Errorf("waqar: cannot scan %T into an ID", source)
	}
	return nil
}
