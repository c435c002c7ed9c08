package server

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxTextBytes    = 512
	maxWait         = 30 * time.Second
	defaultPageSize = 50
	maxPageSize     = 200
)

// A Query reads parameters, and keeps the first thing that was wrong with them.
type Query struct {
	call   *Call
	Values url.Values
	Err    error
}

// Query reads the call's parameters.
func (c *Call) Query() *Query {
	values, err := url.ParseQuery(c.R.URL.RawQuery)
	q := &Query{call: c, Values: values}
	q.Check(err == nil, "The query is not properly percent-encoded.")
	return q
}

// Taking returns a step that refuses any query parameter but those named, since a misspelt filter would otherwise
// match everything.
func Taking(names ...string) Step {
	detail := "This call takes no query parameter."
	if len(names) > 0 {
		detail = "The query has a parameter that is not known. This call takes only " + strings.Join(names, ", ") + "."
	}
	return func(c *Call) error {
		query := c.Query()
		for name := range query.Values {
			query.Check(slices.Contains(names, name), detail)
		}
		return query.Err
	}
}

// Check records detail as the query's error if valid is false, unless there is an earlier error.
func (q *Query) Check(valid bool, detail string) {
	if !valid && q.Err == nil {
		q.Err = Invalid(detail)
	}
}

func (q *Query) once(name string, values []string) string {
	q.Check(len(values) <= 1, name+" is given more than once.")
	return cmp.Or(values...)
}

// Raw returns a parameter without checking its text, which is left to the caller.
func (q *Query) Raw(name string) string { return q.once(name, q.Values[name]) }

func (q *Query) single(name string, values []string) string {
	value := q.once(name, values)
	q.Check(len(value) <= maxTextBytes && utf8.ValidString(value) && !strings.ContainsFunc(value, unicode.IsControl),
		name+" must be at most 512 bytes of UTF-8, with no control characters.")
	return value
}

// Text gives a parameter of bounded text, or "".
func (q *Query) Text(name string) string { return q.single(name, q.Values[name]) }

// Required is [Query.Text] for a parameter that must be there.
func (q *Query) Required(name string) string {
	value := q.Text(name)
	q.Check(value != "", name+" is missing from the query.")
	return value
}

// Header is [Query.Required] for a header.
func (q *Query) Header(name string) string {
	value := q.single(name, q.call.R.Header.Values(name))
	q.Check(value != "", "The "+name+" header is missing.")
	return value
}

// Wait returns the parameter "wait": how long the call may wait for a result.
func (q *Query) Wait() time.Duration {
	wait, err := time.ParseDuration(cmp.Or(q.Text("wait"), "0s"))
	q.Check(err == nil && wait >= 0, "wait must be a duration such as 15s.")
	return min(wait, maxWait)
}

// Limit returns the parameter "limit": the size of a page.
func (q *Query) Limit() int {
	limit, err := strconv.Atoi(cmp.Or(q.Text("limit"), strconv.Itoa(defaultPageSize)))
	q.Check(err == nil && limit >= 1 && limit <= maxPageSize, "limit must be from 1 to 200.")
	return limit
}
