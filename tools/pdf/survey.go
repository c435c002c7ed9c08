package pdf

import (
	"context"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// surveyTime is only a backstop: the census's counters stop the work on any file within a few seconds.
const surveyTime = 20 * time.Second

// A survey is all that an inspection takes from the census. It is worked out in
// one go, because a census is not safe for concurrent use.
type survey struct {
	findings
	images                       imageCosts
	encrypted, cutShort, alsoZIP bool
	hasObjectStreams             bool
	// method is the cipher of an encrypted file, if all viewers agree on it. unlocked says that the census has read the file with its key.
	method   method
	unlocked bool
	// obstacle is why the file cannot be disarmed, if the census can tell.
	obstacle tools.Reason
	// contents says which streams hold what an exception covers.
	contents map[contentOfObject]bool
	// likelyPages is the page count that the file states, or 0. It only lets the drawing start early.
	likelyPages int
	repair      func() []byte
}

func takeSurvey(ctx context.Context, content []byte, allowed []Exception, key *fileKey) (s *survey) {
	defer func() {
		if recover() != nil { // A fault in this code must refuse one file, and not end the process.
			s = &survey{findings: findings{unclear: true}, repair: func() []byte { return nil }}
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	counted := takeCensus(ctx, content, key)
	s = &survey{encrypted: counted.encrypted, cutShort: counted.isCutShort(), alsoZIP: isAlsoZIP(content), repair: counted.repair}
	s.hasObjectStreams = slices.ContainsFunc(counted.streams, func(raw rawStream) bool { return len(counted.written(raw.dictionary, "First")) > 0 })
	if s.encrypted {
		s.method = counted.soleMethod()
		if s.unlocked = key != nil && key.method == s.method; !s.unlocked {
			return s
		}
	}
	s.contents = map[contentOfObject]bool{}
	s.findings = findActiveContent(counted.document, rules{allowed: allowed, holds: counted.judgeOfContent(s.contents)})
	s.images, s.obstacle = counted.weighImages(), counted.obstacle(s.active)
	s.unclear = s.unclear || counted.incomplete || counted.exhausted()
	for _, catalog := range counted.objects[counted.root] {
		for _, tree := range counted.get(catalog, "Pages") {
			s.likelyPages, _ = counted.onlyNumber(tree, "Count", 0)
		}
	}
	return s
}

// isLocked reports whether the file is encrypted, and could not be read.
func (s *survey) isLocked() bool { return s.encrypted && !s.unlocked }

// rulesForListing lets an exception cover only the streams that the census has read, since qpdf's listing has no data.
func (s *survey) rulesForListing(allowed []Exception) rules {
	return rules{allowed: allowed, holds: func(number uint32, kind *attachmentKind) bool { return s.contents[contentOfObject{number, kind}] }}
}
