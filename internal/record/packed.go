package record

import (
	"slices"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/internal/clock"
)

// packing is the denser encoding of an erased record's positional fields. Such a record is kept
// forever and rarely read, and most of its fields are zero.
//
// Numbers, including lengths, are coded in groups of eight: a bitmap of those that are not zero, and
// then only those. A common string or a UUID has a code in place of its length.
type packing struct {
	isPacked bool
	// bit is the last number's bit in the bitmap, which is at out[bitmapIndex] when writing.
	bit, bitmap byte
	bitmapIndex int
}

// commonTexts is stored: the code of a string is its index. No entry can be added or moved.
var commonTexts = [...]string{
	"", "POST", "PUT", "PATCH", "applied", "student", "session", "recitation",
	"createStudent", "updateStudent", "createSession", "updateSession", "finalizeSession", "putAttendance", "createRecitation",
	"date_of_birth", "external_id", "full_name", "gender", "guardian_name", "guardian_phone", "notes", "status",
	"date", "title", "evaluation", "mistakes", "range", "student_id", "type",
}

// Any other string is coded as firstLengthCode plus its length.
const uuidCode, firstLengthCode = len(commonTexts), len(commonTexts) + 1

// presence codes one number's bit, and reports whether the number follows.
func (c *codec) presence(isNonZero bool) (isPresent bool) {
	c.bit <<= 1
	if c.bit == 0 {
		c.bit = 1
		c.startBitmap()
	}
	if c.isReading {
		return c.bitmap&c.bit != 0
	}
	if isNonZero {
		c.out[c.bitmapIndex] |= c.bit
	}
	return isNonZero
}

func (c *codec) startBitmap() {
	switch {
	case !c.isReading:
		c.bitmapIndex, c.out = len(c.out), append(c.out, 0)
	case c.in == "":
		c.fail()
	default:
		c.bitmap, c.in = c.in[0], c.in[1:]
	}
}

func (c *codec) writePackedText(s string) {
	code, content := slices.Index(commonTexts[:], s), ""
	if code < 0 {
		code, content = firstLengthCode+len(s), s
		if id, err := uuid.Parse(s); err == nil && id.String() == s {
			code, content = uuidCode, string(id[:])
		}
	}
	number(c, &code)
	c.out = append(c.out, content...)
}

func (c *codec) readPackedText() (s string) {
	var code int
	var id uuid.UUID
	number(c, &code)
	switch {
	case code >= 0 && code < len(commonTexts):
		s = commonTexts[code]
	case code == uuidCode && len(c.in) >= len(id):
		c.in = c.in[copy(id[:], c.in):]
		s = id.String()
	case code >= firstLengthCode && code-firstLengthCode <= len(c.in):
		s, c.in = c.in[:code-firstLengthCode], c.in[code-firstLengthCode:]
	default:
		c.fail()
	}
	return s
}

// timeNear codes a time. Packed, it is XORed with base, so that the leading bits that they share are not stored.
func (c *codec) timeNear(t *clock.Timestamp, base clock.Timestamp) {
	if !c.isPacked {
		base = 0
	}
	stored := *t ^ base
	number(c, &stored)
	if c.isReading {
		*t = stored ^ base
	}
}
