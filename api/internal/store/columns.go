package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"math"
	"time"
)

// A Time is stored as Unix milliseconds, which both databases compare alike.
type Time int64

// At converts a [time.Time] to a Time.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add returns t plus d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub gives the time since earlier.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// Age returns the seconds from t to now, for a metric. A time that was never set is infinitely old.
func (t Time) Age(now time.Time) float64 {
	if t == 0 {
		return math.Inf(1)
	}
	return At(now).Sub(t).Seconds()
}

// UTC converts t to a [time.Time] in UTC.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// MarshalJSON encodes t in RFC 3339 format, in UTC.
func (t Time) MarshalJSON() ([]byte, error) { return t.UTC().MarshalJSON() }

// JSON is a text column that holds V as JSON. An empty column decodes to the zero value.
type JSON[T any] struct {
	V T `db:"-"`
}

// Value implements [driver.Valuer].
func (j JSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.V)
	return string(text), err
}

// Scan implements [sql.Scanner].
func (j *JSON[T]) Scan(column any) error {
	var text sql.Null[[]byte]
	if err := text.Scan(column); err != nil || len(text.V) == 0 {
		return err
	}
	return json.Unmarshal(text.V, &j.V)
}

// MarshalJSON encodes V alone, without the wrapper.
func (j JSON[T]) MarshalJSON() ([]byte, error) { return json.Marshal(j.V) }
