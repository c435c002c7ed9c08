package store

import "time"

// A Time is stored as Unix milliseconds, which both databases compare alike.
type Time int64

// At converts a time.
func At(t time.Time) Time { return Time(t.UnixMilli()) }

// Add gives a later time.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub gives the time since earlier.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t-earlier) * time.Millisecond }

// UTC converts it back.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }
